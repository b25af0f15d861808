"""The sweep of a cluster in which nothing is happening."""

from nodetender_local import builders
from nodetender_local.waiting import wait_for
from tests.bench.cases.storm import FUNCTION_MEGABYTES
from tests.bench.figures import Figure, check, ratio

GROUP_SIZE = 250


def measure(rig):
    """A quiet sweep of 5,000 Nodes in Auto Scaling groups, against one of 500"""
    medium, large = rig.site("medium"), rig.site("large")
    (few, _), (many, peak) = _sweeps(rig, medium), _sweeps(rig, large)
    name = f"A quiet sweep of {len(large.hosts):,} Nodes against {len(medium.hosts):,}"
    yield ratio(name, many, few, len(large.hosts) / len(medium.hosts))
    yield Figure("Peak memory of the sweep meanwhile", "MB", [peak], FUNCTION_MEGABYTES)


def _sweeps(rig, site):
    for start in range(0, len(site.hosts), GROUP_SIZE):
        members = (host.instance for host in site.hosts[start : start + GROUP_SIZE])
        builders.auto_scaling_group(rig.cloud, *members)
    rig.aws.forget()
    with rig.probed(rig.sweep, site.name) as sweep:
        _sweep(rig, site, sweep)  # it runs every minute, so it is warm
        return [_sweep(rig, site, sweep) for _ in rig.rounds], sweep.peak_megabytes


def _sweep(rig, site, sweep):
    site.settle()
    rig.aws.take_counts()
    before = len(sweep.logged("sweep"))
    sweep.invoke({})
    [line] = wait_for(lambda: sweep.logged("sweep")[before:], "the sweep's log line")
    check(line["instances"] == len(site.hosts), f"it saw {line['instances']} instances. {sweep.last_words}")
    check(not sweep.logged("sweep held back"), f"it held back: {sweep.last_words}")
    check(not rig.purge(), "a quiet cluster gave a message")
    check(all(call.method == "GET" for call in sweep.invocations[-1].calls), "the sweep wrote to the cluster")
    return sweep.latest()
