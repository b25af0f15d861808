"""The whole local stack, moto and controllers included, as `nodetender local` runs it."""

import time
from dataclasses import replace

from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import EXCLUSION_LABEL
from nodetender.settings import Settings
from nodetender_local import events
from nodetender_local.stack import LocalStack
from tests.bench import hosts
from tests.bench.figures import Timing, check, ratio
from tests.bench.rig import say
from tests.bench.sites import check_warned, each
from tests.bench.traffic import PATIENCE_SECONDS

WARNINGS = 200
CLUSTER = "local"

_REGIONS = ("us-east-1", "eu-west-1")  # stacks in one process need one each
_UNDO = {
    "metadata": {"annotations": {ANNOTATION: None}, "labels": {EXCLUSION_LABEL: None}},
    "spec": {"unschedulable": None},
}


def measure(rig):
    """200 cold warnings through the local stack, at 5,000 Nodes against 200"""
    count = rig.scaled(WARNINGS)
    sides = [local_stack(rig, size) for size in (rig.large, count)]
    large, small = zip(*([storm(*side) for side in sides] for _ in rig.rounds), strict=True)
    name = f"{count:,} cold warnings through the local stack, {rig.large:,} Nodes against {count:,}"
    yield ratio(name, large, small, 1.5)


def local_stack(rig, size):
    """A stack with this many Nodes, and the hosts among them that EC2 knows. No schedule fires."""
    if size not in rig.stacks:
        say(f"starting a local stack of {size} Nodes")
        region = _REGIONS[len(rig.stacks)]
        settings = Settings(clusters=[CLUSTER])
        stack = rig.enter_context(LocalStack(settings, pollers=False, schedules=False, region=region))
        known = []
        for _ in range(rig.scaled(WARNINGS)):
            instance = stack.aws.ec2.launch(CLUSTER, spot=True)
            known.append(replace(hosts.plain(CLUSTER), instance=instance, node=instance.dns_name))
        rest = [hosts.plain(CLUSTER, region=region) for _ in range(size - len(known))]
        each(lambda host: hosts.create(stack.clusters[CLUSTER], host), known + rest)
        rig.stacks[size] = stack, known
    return rig.stacks[size]


def storm(stack, warned):
    """Cordons these from a cold start, and then puts their Nodes back."""
    stack.consumer.cool_down()
    lines, cluster = stack.consumer.log.lines, stack.clusters[CLUSTER]
    read, waiting = len(lines), {host.id for host in warned}
    with stack.pollers:
        began = time.monotonic()
        stack.put(*(events.spot_warning(host.id, region=stack.region) for host in warned))
        # By the log: asking the API server again and again would cost more in the larger cluster.
        while waiting:
            check(time.monotonic() - began < PATIENCE_SECONDS, f"{len(waiting)} Nodes were not cordoned")
            time.sleep(0.02)
            news = lines[read:]
            read += len(news)
            waiting -= {id for line in news if '"outcome":"done"' in line for id in waiting if id in line}
        seconds = time.monotonic() - began
    stack.warnings.queue.purge()
    stack.changes.queue.purge()
    stack.consumer.cool_down()
    check_warned(cluster, warned)
    each(lambda host: cluster.patch(f"{hosts.NODES}/{host.node}", _UNDO), warned)
    return Timing(seconds)
