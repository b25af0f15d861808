"""What one event would do to one instance's objects and pods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from nodetender.aws.ec2 import Ec2
from nodetender.core.evidence.checks import LASTING
from nodetender.core.forecast import Fate, How, forecast
from nodetender.core.model.actions import Delete, Forward, Patch, PatchNode, Write
from nodetender.core.model.kinds import STATES, UP, Kind
from nodetender.core.model.mark import Addition
from nodetender.core.model.notices import NOTICE_PERIOD, Hook, Notice
from nodetender.core.model.objects import NodeClaim
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Mode
from nodetender.core.rules import left_alone
from nodetender.core.simulate import Pass
from nodetender.core.steps import cluster_api
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.workloads import with_pods
from nodetender.settings import OUR_HOOK
from nodetender_cli import terminal
from nodetender_cli.plan.locate import locate
from nodetender_cli.plan.words import in_short
from nodetender_cli.session import CliSession

BLOCK_NOTICE = timedelta(minutes=10)
MAINTENANCE_NOTICE = timedelta(days=14)  # about what AWS gives


@dataclass(frozen=True)
class Step:
    after_seconds: int
    why: str
    rule: str
    news: str  # in words, what no earlier pass did
    actions: list[str]
    blocked: dict[str, str]


def show(session: CliSession, name: str, kind: Kind, *, as_json: bool) -> bool:
    instance_id, located = locate(session, name)
    cluster, now = located.cluster, datetime.now(UTC).replace(microsecond=0)
    observed = Observed(
        instance=_instance(session, instance_id, kind, now),
        node=located.node,
        claims=located.claims,
        lease=cluster.lease(),
        node_count=cluster.api.node_count(),
        failed_checks=(Notice(kind=kind, time=now - LASTING),) if kind is Kind.IMPAIRED else None,
    )
    policy = session.settings.policy_for_observed(cluster.config, observed)
    foreseen = forecast(
        instance_id, [_notice(kind, now)], with_pods(observed, cluster.api, cluster.workloads), policy, now
    )

    labels: list[Patch] = []
    if kind in STATES and not left_alone(observed, policy):
        for some in session.in_each(lambda one: list(_labels(session, one, instance_id, kind))).values():
            labels += some
    steps, fates = list(_steps(foreseen.passes, labels)), foreseen.fates
    notes = list(_notes(observed, policy.mode, foreseen.passes))
    subject = {"cluster": cluster.name, "node": located.node and located.node.name, "instance": instance_id}
    if as_json:
        terminal.as_json(subject | {"event": kind, "steps": steps, "pods": fates, "notes": notes})
        return not session.failed

    terminal.say(
        terminal.text(f"{kind} for {subject['node'] or name} ({instance_id}) in {cluster.name}", "bold")
    )
    _show_steps(steps)
    if fates:
        terminal.say()
        rows = ((one.pod, _in_words(one), one.blocked_by or "") for one in fates)
        terminal.table(rows, ["POD", "FATE", "HELD BY"], indent=2)
    for note in notes:
        terminal.say(terminal.text(note, "yellow"))
    return not session.failed


def _show_steps(steps: Sequence[Step]) -> None:
    whys = [step.why for step in steps]
    rows = (
        (_span(step.after_seconds), "" if step.why in whys[:at] else step.why, step.news or "nothing")
        for at, step in enumerate(steps)
    )
    terminal.table(rows, ["AFTER", "WHY", "WOULD DO"], indent=2)


def _notice(kind: Kind, now: datetime) -> Notice:
    warned = BLOCK_NOTICE if kind is Kind.CAPACITY_BLOCK else NOTICE_PERIOD
    ahead = warned if kind.row.is_urgent else MAINTENANCE_NOTICE
    hook = Hook(group="", name=OUR_HOOK) if kind is Kind.HOOK else None
    return Notice(
        kind=kind,
        time=now,
        event_id="simulated",
        deadline=now + ahead if kind.row.has_deadline else None,
        hook=hook,
    )


def _instance(session: CliSession, instance_id: str, kind: Kind, now: datetime) -> Instance:
    """As EC2 would give it once the event has come true."""
    long_ago = datetime.min.replace(tzinfo=UTC)
    instance = Instance(
        instance_id, kind if kind in STATES else Kind.RUNNING, now if kind in UP else long_ago
    )
    if kind is not Kind.STOPPED:
        return instance
    # One that is set to hibernate is never fenced.
    found = Ec2(session.aws).look_up([instance_id])[instance_id]
    if isinstance(found, Failure):
        raise found
    return replace(instance, hibernates=isinstance(found, Instance) and found.hibernates)


def _steps(passes: Sequence[Pass], labels: Sequence[Patch]) -> Iterator[Step]:
    """The first pass, and each that does something new."""
    said: set[str] = set()
    for one in passes:
        result, refused, is_first = one.result, one.applied.refused, one is passes[0]
        writes = [write for write in one.applied.tried() if not isinstance(write, Forward)]
        writes += labels if is_first else ()
        news = [words for words in in_short(writes, refused) if words not in said]
        if news or is_first:
            said.update(news)
            seconds = int((one.time - passes[0].time).total_seconds())
            yield Step(seconds, result.why, result.rule, "; ".join(news), list(map(str, writes)), refused)


def _labels(session: CliSession, cluster: LiveCluster, instance_id: str, state: Kind) -> Iterator[Patch]:
    cluster.machines.rescan(datetime.now(UTC), force=True)
    for machine in cluster.machines.get(instance_id):
        if not session.fleet.why_skipped(cluster, machine):
            yield from cluster_api.label_machine(machine, state)


def _in_words(fate: Fate) -> str:
    if fate.fate is How.DELETED:
        return "blocked, then deleted before the deadline"
    if fate.replaced_first:
        return "replaced first, then evicted"
    if fate.fate is How.EVICTED and fate.blocked_by:
        return "evicted once others are replaced"
    return fate.why if fate.fate is How.STAYS else fate.fate


def _notes(observed: Observed, mode: Mode, passes: Sequence[Pass]) -> Iterator[str]:
    writes = [write for one in passes for write in one.applied.done(Write)]
    if any(isinstance(write, Delete) and isinstance(write.target, NodeClaim) for write in writes):
        yield "Karpenter drains the Node of a deleted NodeClaim. If it does not, nodetender does."
    if any(isinstance(write, PatchNode) and Addition.FENCE in write.adds for write in writes):
        yield "Kubernetes itself removes the pods of a fenced Node, whatever their PDBs say."
    if mode is Mode.DRY_RUN:
        yield "The policy's mode is dry-run, so this would only be logged."
    if observed.lease.paused:
        yield "The cluster is paused, so nothing but an undo would be done."


def _span(seconds: int) -> str:
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    parts = zip((days, hours, minutes, seconds % 60), "dhms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"
