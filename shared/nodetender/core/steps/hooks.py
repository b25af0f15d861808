"""The hooks' step: keep each terminate hook waiting until the Node is drained, then let it go on."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Action, Complete, Heartbeat
from nodetender.core.model.kinds import Kind
from nodetender.core.model.mark import Progress
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.observed import Observed
from nodetender.core.model.requests import Work
from nodetender.core.model.result import RunMode
from nodetender.core.rules import hook_terms
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.removal import VOLUME_WAIT
from nodetender.core.steps.verdicts import Do

SHORTEST_TIMEOUT = timedelta(seconds=30)  # that AWS allows, and that we assume when it does not say
LONGEST_INTERVAL = timedelta(minutes=2)  # a heartbeat is also how we learn that somebody else ended the hook
LAST_TRY = timedelta(minutes=2)  # to complete a terminated instance's hook, before that is left to the sweep


def proofs(context: PlanContext) -> list[Heartbeat]:
    """An event can be an old copy, and only a heartbeat shows that its hook still waits."""
    return [
        heartbeat(hook, context.observed, best_effort=not context.awaits_proof)
        for hook, reason in _waiting(context)
        if _needs_proof(context, reason) and not _rests_while_paused(context)
    ]


def heartbeats(
    context: PlanContext, drain: Drain | None, progress: Progress | None, *, is_owned_elsewhere: bool
) -> list[Heartbeat]:
    has_news = any(not notice.is_live(context.now) for notice in context.work.notices)
    # A heartbeat goes before each delete, so that no PDB is overridden for a hook that has ended.
    deletes = drain and any(verdict.do is Do.DELETE for _, verdict in drain.verdicts)
    if not (deletes or has_news or (not is_owned_elsewhere and is_heartbeat_due(context.work, context.now))):
        return []
    return [
        heartbeat(hook, context.observed)
        for hook, reason in _waiting(context)
        if not (_needs_proof(context, reason) or _may_continue(context, reason, drain, progress))
    ]


def completions(
    context: PlanContext, drain: Drain | None, progress: Progress | None, after: tuple[Action, ...]
) -> list[Complete]:
    if _rests_while_paused(context):
        return []
    ended = [reason.time for reason in context.reasons if reason.kind is Kind.TERMINATED]
    # The hook's own follow-up never hears of the termination. It only finds the Node gone.
    if not context.observed.node and context.mark and context.mark.requeue_at:
        ended.append(context.mark.requeue_at)
    best_effort = any(context.now > time + LAST_TRY for time in ended)
    return [
        Complete(hook, after=after, best_effort=best_effort)
        for hook, reason in _waiting(context)
        if not _needs_proof(context, reason) and _may_continue(context, reason, drain, progress)
    ]


def times(context: PlanContext, progress: Progress | None) -> Iterator[datetime]:
    """When a hook stops waiting for the load balancers, or for volumes."""
    for _, reason in _waiting(context):
        yield from _waits(context, reason, progress)


def heartbeat(hook: Hook, observed: Observed, *, best_effort: bool = True) -> Heartbeat:
    interval = min((observed.heartbeat_timeouts.get(hook.name) or SHORTEST_TIMEOUT) / 3, LONGEST_INTERVAL)
    return Heartbeat(hook, interval, best_effort=best_effort)


def is_heartbeat_due(work: Work, now: datetime) -> bool:
    return not work.heartbeat_due or now >= work.heartbeat_due


def _rests_while_paused(context: PlanContext) -> bool:
    """A pause records nothing, so each pass would ask for proof again."""
    return context.mode is RunMode.PAUSED and not is_heartbeat_due(context.work, context.now)


def _waiting(context: PlanContext) -> list[tuple[Hook, Notice]]:
    return [(reason.waiting_hook, reason) for reason in context.reasons if reason.waiting_hook]


def _needs_proof(context: PlanContext, reason: Notice) -> bool:
    # A warning cordons the Node anyway, and must not wait for Auto Scaling.
    warned = any(other.kind.row.proves_itself for other in context.reasons)
    return not (context.is_recorded(reason) or warned or _has_nothing_to_drain(context))


def _has_nothing_to_drain(context: PlanContext) -> bool:
    return not context.observed.node or context.is_off


def _may_continue(
    context: PlanContext, reason: Notice, drain: Drain | None, progress: Progress | None
) -> bool:
    if not drain:
        return _has_nothing_to_drain(context)
    if drain.remaining:
        return drain.is_out_of_time and context.now >= _timeout(context, reason)
    return drain.is_done and all(context.now >= time for time in _waits(context, reason, progress))


def _waits(context: PlanContext, reason: Notice, progress: Progress | None) -> Iterator[datetime]:
    node, terms = context.observed.node, hook_terms(reason, context.observed, context.policy)
    if progress and progress.excluded:
        yield min(progress.excluded + context.policy.load_balancer_wait, _timeout(context, reason))
    if progress and progress.emptied and node and node.volumes:
        yield min(progress.emptied + VOLUME_WAIT, terms.deadline)


def _timeout(context: PlanContext, reason: Notice) -> datetime:
    terms = hook_terms(reason, context.observed, context.policy)
    return min(terms.turns_from, terms.deadline)
