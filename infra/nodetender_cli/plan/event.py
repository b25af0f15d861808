"""What one event would do to one instance's objects and pods."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from nodetender.aws.ec2 import Ec2
from nodetender.core.model.actions import Forward
from nodetender.core.model.notices import MAINTENANCE, NOTICE_PERIOD, STATES, UP, WARNINGS, Hook, Kind, Notice
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Mode
from nodetender.core.model.requests import Request
from nodetender.core.rules import Evicts, left_alone
from nodetender.core.steps import cluster_api
from nodetender.core.steps.pods import must_leave
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.settings import OUR_HOOK
from nodetender_cli import terminal
from nodetender_cli.plan.budgets import Pod, read_pods
from nodetender_cli.plan.locate import locate
from nodetender_cli.plan.rehearsal import Rehearsed, pods_gone, rehearse
from nodetender_cli.session import CliSession
from nodetender_cli.timeline import in_short

MAINTENANCE_NOTICE = timedelta(days=14)  # about what AWS gives


@dataclass(frozen=True)
class Step:
    after_seconds: int
    why: str
    rule: str
    news: str  # in words, what no earlier look did
    actions: list[str]
    blocked: dict[str, str]


@dataclass(frozen=True)
class Fate:
    pod: str
    fate: str  # evicted, deleted, blocked or stays
    blocked_by: str | None


def show(session: CliSession, name: str, kind: Kind, *, as_json: bool) -> bool:
    instance_id, located = locate(session, name)
    cluster, now = located.cluster, datetime.now(UTC).replace(microsecond=0)
    observed = Observed(
        instance=_instance(session, instance_id, kind, now),
        node=located.node,
        claims=located.claims,
        lease=cluster.lease(),
        node_count=cluster.api.node_count(),
    )
    policy = session.settings.policy_for_observed(cluster.config, observed)
    pods, budgets = read_pods(cluster.api, located.node) if located.node else ([], {})
    look = Request.about(instance_id, notices=(_notice(kind, now),))
    looks = list(rehearse(look, observed, policy, pods, budgets, now))

    labels: list[str] = []
    if kind in STATES and not left_alone(observed, policy):
        for some in session.in_each(lambda one: list(_labels(session, one, instance_id, kind))).values():
            labels += some
    steps, fates = list(_steps(looks, labels)), [_fate(pod, looks) for pod in pods]
    notes = list(_notes(observed, policy.mode, steps))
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
        rows = (
            (one.pod, _in_words(one, pod, now), one.blocked_by or "")
            for one, pod in zip(fates, pods, strict=True)
        )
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
    ahead = NOTICE_PERIOD if kind in WARNINGS else MAINTENANCE_NOTICE if kind in MAINTENANCE else None
    hook = Hook(group="", name=OUR_HOOK) if kind is Kind.HOOK else None
    return Notice(
        kind=kind, time=now, event_id="rehearsal", deadline=now + ahead if ahead else None, hook=hook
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


def _steps(looks: Sequence[Rehearsed], labels: Sequence[str]) -> Iterator[Step]:
    """The first look, and each that does something new."""
    said = {""}
    for look in looks:
        decision, is_first = look.decision, look is looks[0]
        actions = [str(write) for write in decision.writes if not isinstance(write, Forward)]
        actions += labels if is_first else ()
        news = [words for words in in_short(actions, look.blocked).split("; ") if words not in said]
        if news or is_first:
            said.update(news)
            seconds = int((look.time - looks[0].time).total_seconds())
            yield Step(seconds, decision.why, decision.rule, "; ".join(news), actions, look.blocked)


def _labels(session: CliSession, cluster: LiveCluster, instance_id: str, state: Kind) -> Iterator[str]:
    cluster.machines.rescan(datetime.now(UTC), force=True)
    for machine in cluster.machines.get(instance_id):
        if not session.fleet.why_skipped(cluster, machine):
            yield from map(str, cluster_api.label_machine(machine, state))


def _fate(pod: Pod, looks: Sequence[Rehearsed]) -> Fate:
    blocked_by = None
    for look in looks:
        blocked_by = look.blocked.get(pod.key, blocked_by)
        if how := pods_gone(look.decision, look.blocked).get(pod.key):
            return Fate(pod.key, how, blocked_by)
    return Fate(pod.key, "blocked" if blocked_by else "stays", blocked_by)


def _in_words(fate: Fate, pod: Pod, now: datetime) -> str:
    if fate.fate == "deleted":
        return "blocked, then deleted before the deadline"
    if fate.fate == "evicted" and fate.blocked_by:
        return "evicted once others are replaced"
    if fate.fate == "stays" and not must_leave([pod], Evicts.EVERYTHING, now, now):
        return "stays: a DaemonSet's, a mirror or finished"
    return "not evicted" if fate.fate == "stays" else fate.fate


def _notes(observed: Observed, mode: Mode, steps: Sequence[Step]) -> Iterator[str]:
    actions = " ".join(action for step in steps for action in step.actions)
    if "delete NodeClaim" in actions:
        yield "Karpenter drains the Node of a deleted NodeClaim. If it does not, nodetender does."
    if re.search(r"\bfence\b", actions):
        yield "Kubernetes itself removes the pods of a fenced Node, whatever their budgets say."
    if mode is Mode.DRY_RUN:
        yield "The policy's mode is dry-run, so this would only be logged."
    if observed.lease.paused:
        yield "The cluster is paused, so nothing but an undo would be done."


def _span(seconds: int) -> str:
    days, hours, minutes = seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60
    parts = zip((days, hours, minutes, seconds % 60), "dhms", strict=True)
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"
