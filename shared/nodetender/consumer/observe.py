"""Observe: reads what `plan` needs to know about an instance, and no more than this look needs."""

from datetime import datetime, timedelta

from nodetender.core.context import mark_in_force
from nodetender.core.model.notices import MAINTENANCE, VOLUNTARY, WARNINGS, Kind
from nodetender.core.model.objects import Node, Pod
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.plan import lists_pods
from nodetender.core.steps.pods import needs_confirming
from nodetender.errors import Conflict, Failure
from nodetender.locate.locator import Located, Locator

QUICKEST_RESTART = timedelta(seconds=10)


def observe(locator: Locator, located: Located, now: datetime) -> tuple[Observed, Failure | None]:
    """Also gives EC2's failure, where a live notice goes ahead without it."""
    work, cluster = locator.work, located.cluster
    mark = mark_in_force(work, located.node)
    notices = (*work.notices, *(mark.reasons if mark else ()))
    kinds = {notice.kind for notice in notices}

    instance: Instance | NoInstance = NoInstance.UNKNOWN
    ec2_failure = None
    scheduled = {}
    try:
        if work.swept or not notices or not all(notice.is_live(now) for notice in notices):
            instance = locator.instances.state(work.instance_id, briefly=locator.urgent)
        if instance is NoInstance.ABSENT and Kind.MISSING in kinds:
            instance = locator.instances.ec2.by_explicit_id(work.instance_id)
        told_of_maintenance = work.swept or any(notice.kind in MAINTENANCE for notice in work.notices)
        if (
            told_of_maintenance
            and kinds & {*MAINTENANCE}
            and isinstance(instance, Instance)
            and not locator.urgent
        ):
            scheduled = locator.instances.ec2.scheduled(now, work.instance_id)
    except Failure as failure:
        if not locator.urgent:
            raise
        instance, ec2_failure = NoInstance.UNKNOWN, failure

    # A copy of a warning can come after a stop and start, which only the launch time shows.
    if any(notice.kind in WARNINGS and now - notice.time > QUICKEST_RESTART for notice in work.notices):
        locator.read_hints(briefly=True)

    voluntary = bool(kinds & {*VOLUNTARY})
    observed = Observed(
        instance=instance,
        hint=locator.instance,
        node=located.node,
        claims=located.claims,
        pods=_pods(locator, located, now),
        lease=cluster.lease(fresh=voluntary or work.swept or work.instance_id in cluster.lease().slots),
        node_count=cluster.api.node_count() if voluntary else 0,
        scheduled=scheduled.get(work.instance_id, ()),
        home_region=locator.fleet.home_region(cluster),
    )
    return observed, ec2_failure


def _pods(locator: Locator, located: Located, now: datetime) -> tuple[Pod, ...] | None:
    node, api = located.node, located.cluster.api
    if not node or not lists_pods(locator.work, node, now):
        return None
    # A stale pod is harmless, since each eviction names a UID. A stale "no pods" would end the drain.
    pods = api.pods_on(node, cached=True)
    if needs_confirming(pods, mark_in_force(locator.work, node), now):
        pods = api.pods_on(node, cached=False)
    # Pods name their Node only by its name, which a replacement can take.
    still = api.get(Node, node.name)
    if not still or still.uid != node.uid:
        raise Conflict(f"{located.cluster.name}: Node {node.name} was replaced")
    return pods
