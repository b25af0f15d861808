"""Observe: reads what `core/reads.py` says that this pass needs, and no more."""

from dataclasses import replace
from datetime import datetime

from nodetender.core import reads
from nodetender.core.context import mark_in_force
from nodetender.core.model.kinds import Kind
from nodetender.core.model.objects import Node
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.pods import Pod
from nodetender.errors import Conflict, Failure
from nodetender.locate.locator import Located, Locator


def observe(locator: Locator, located: Located, now: datetime) -> tuple[Observed, Failure | None]:
    """Also gives EC2's failure, where a live notice goes ahead without it."""
    work, cluster, node = locator.work, located.cluster, located.node
    observed, ec2_failure = Observed(node=node, claims=located.claims), None
    try:
        observed = _with_ec2s_word(observed, locator, now)
    except Failure as failure:
        if not locator.urgent:
            raise
        ec2_failure = failure
    if reads.launch_time(work, node, now):
        locator.read_hints(briefly=True)

    budgeted = reads.budget(work, node)
    observed = replace(
        observed,
        hint=locator.instance,
        pods=_pods(locator, located, node, now) if node and reads.pods(work, node, now) else None,
        lease=cluster.lease(fresh=budgeted or work.swept or work.instance_id in cluster.lease().slots),
        node_count=cluster.api.node_count() if budgeted else 0,
        home_region=locator.fleet.home_region(cluster),
    )
    return observed, ec2_failure


def _with_ec2s_word(observed: Observed, locator: Locator, now: datetime) -> Observed:
    work, ec2 = locator.work, locator.instances.ec2
    if not reads.instance_state(work, observed.node, now):
        return observed
    instance = locator.instances.state(work.instance_id, briefly=locator.urgent)
    if instance is NoInstance.ABSENT and any(notice.kind is Kind.MISSING for notice in work.notices):
        instance = ec2.by_explicit_id(work.instance_id)
    if isinstance(instance, Instance) and reads.scheduled_events(work, observed.node, now):
        observed = replace(observed, scheduled=ec2.scheduled(now, instance.id).get(instance.id, ()))
    return replace(observed, instance=instance)


def _pods(locator: Locator, located: Located, node: Node, now: datetime) -> tuple[Pod, ...]:
    api = located.cluster.api
    # A stale pod is harmless, since each eviction names a UID. A stale "no pods" would end the drain.
    pods = api.pods_on(node, cached=True)
    if reads.pods_again(pods, mark_in_force(locator.work, node), now):
        pods = api.pods_on(node, cached=False)
    # Pods name their Node only by its name, which a replacement can take.
    still = api.get(Node, node.name)
    if not still or still.uid != node.uid:
        raise Conflict(f"{located.cluster.name}: Node {node.name} was replaced")
    return pods
