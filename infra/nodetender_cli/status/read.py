"""Reads each cluster's state. Of the Nodes it keeps only those that are marked."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeVar

from nodetender.aws.ec2 import Ec2
from nodetender.core.coverage import should_be_covered
from nodetender.core.model.kinds import MAINTENANCE
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Node
from nodetender.core.model.observed import Observed
from nodetender.core.model.pause import Pause
from nodetender.core.model.policy import Mode
from nodetender.core.phase import Phase
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import terminal
from nodetender_cli.deployed import SILENCE, Canary
from nodetender_cli.session import CliSession, Source
from nodetender_cli.under_way import UnderWay, under_way

T = TypeVar("T")


@dataclass(frozen=True)
class Slots:
    budget: int
    held_by: list[str]  # Nodes, or instances whose Node is gone
    replacing: list[str]  # instances that were ended, and hold theirs until the replacement is Ready
    waiting: list[str]


@dataclass(frozen=True, order=True)
class Maintenance:
    date: datetime
    node: str
    instance: str
    reason: str


@dataclass(frozen=True)
class ClusterStatus:
    modes: dict[Mode, int]  # how many Nodes have each
    pause: Pause | None
    node_count: int
    nodes: list[UnderWay]
    slots: Slots
    maintenance: list[Maintenance]
    warnings: list[str]
    version: str | None = None


@dataclass
class _Census:
    modes: Counter[Mode] = field(default_factory=Counter)
    names: dict[str, str] = field(default_factory=dict)  # by instance
    marked: list[Node] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    nameless: list[str] = field(default_factory=list)  # with no instance in their provider ID


def read_status(session: CliSession, progress: terminal.Progress) -> dict[str, ClusterStatus | None]:
    """None for a cluster that could not be read."""
    now = datetime.now(UTC)
    with ThreadPoolExecutor(2) as beside:
        canaries = beside.submit(_or_failure, lambda: _canaries(session, now))
        # A dry run marks no Node, so only EC2 knows of its maintenance.
        scheduled = beside.submit(_or_failure, lambda: Ec2(session.aws).scheduled(now))
        found = session.in_each(lambda cluster: _read(session, cluster, scheduled.result, progress))
    return {
        name: _with_canary(name, found[name], canaries.result()) if name in found else None
        for name in session.fleet.clusters
    }


def _read(
    session: CliSession,
    cluster: LiveCluster,
    scheduled: Callable[[], Mapping[str, Sequence[Notice]] | Failure],
    progress: terminal.Progress,
) -> ClusterStatus:
    settings, census = session.settings, _take_census(session, cluster, progress)
    lease, count, now = cluster.lease(fresh=True), census.modes.total(), datetime.now(UTC)

    def examine(node: Node) -> UnderWay:
        assert node.mark
        observed = Observed(node=node, lease=lease, node_count=count)
        policy = settings.policy_for_observed(cluster.config, observed)
        return under_way(cluster, node.mark, observed, policy, now)

    with ThreadPoolExecutor(8) as threads:
        nodes = list(threads.map(examine, census.marked))
    policy, of_ec2 = settings.policy_for(cluster.config), scheduled()
    slots = Slots(
        policy.slots(count),
        held_by=sorted(census.names.get(id, id) for id in lease.slots),
        replacing=sorted(id for id in lease.slots if (slot := lease.slot(id)) and slot.group),
        waiting=[one.node for one in nodes if one.phase is Phase.WAITING],
    )
    warnings = [
        *([f"maintenance may be missing: {of_ec2}"] if isinstance(of_ec2, Failure) else []),
        *([f"not covered: {terminal.some(census.nameless)}"] if census.nameless else []),
        *([f"unreadable marks: {terminal.some(census.damaged)}"] if census.damaged else []),
    ]
    maintenance = _maintenance(census, {} if isinstance(of_ec2, Failure) else of_ec2)
    modes = dict(census.modes) or {policy.mode: 0}
    return ClusterStatus(modes, lease.pause, count, nodes, slots, maintenance, warnings)


def _take_census(session: CliSession, cluster: LiveCluster, progress: terminal.Progress) -> _Census:
    census, now = _Census(), datetime.now(UTC)
    for node in progress.counting("Nodes", cluster.api.all(Node, Node)):
        policy = session.settings.policy_for(cluster.config, node.labels)
        census.modes[policy.mode] += 1
        if instance_id := node.instance_id:
            census.names[instance_id] = node.name
        elif should_be_covered(node, policy, now):
            census.nameless.append(node.name)
        if node.mark:
            census.marked.append(node)
        elif node.mark_is_unreadable:
            census.damaged.append(node.name)
    return census


def _maintenance(census: _Census, scheduled: Mapping[str, Sequence[Notice]]) -> list[Maintenance]:
    recorded = {node.mark.instance_id: node.mark.reasons for node in census.marked if node.mark}
    found = {
        Maintenance(notice.due, census.names[id], id, notice.kind)
        for id, notices in (*scheduled.items(), *recorded.items())
        for notice in notices
        if id in census.names and notice.kind in MAINTENANCE and not notice.over
    }
    return sorted(found)


def _canaries(session: CliSession, now: datetime) -> dict[str, Canary]:
    if session.source is Source.DEFAULTS or not session.deployed:
        raise Failure("no stack is known to serve it")
    return session.deployed.canaries(now - SILENCE)


def _with_canary(name: str, status: ClusterStatus, canaries: Mapping[str, Canary] | Failure) -> ClusterStatus:
    """A calm cluster looks just like one whose functions are dead, so say which it is."""
    canary, warning = None, None
    if isinstance(canaries, Failure):
        warning = f"it is not known whether the functions run: {canaries}"
    elif not (canary := canaries.get(name)):
        warning = "no canary has come lately, so a warning would not either"
    elif canary.error:
        warning = f"the function says: {canary.error}"
    warnings = [warning, *status.warnings] if warning else status.warnings
    return replace(status, version=canary.version if canary else None, warnings=warnings)


def _or_failure(read: Callable[[], T]) -> T | Failure:
    try:
        return read()
    except Failure as failure:
        return failure
