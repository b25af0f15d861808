"""When a Node's next pass is, and which message owns it. `requeue.py` makes the follow-up."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodetender.core.context import PlanContext
from nodetender.core.evidence import expiry
from nodetender.core.evidence.power import EC2_LAG
from nodetender.core.evidence.takeover import Kubelet
from nodetender.core.model.intent import NEVER, Level
from nodetender.core.model.kinds import DOWN
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import NoInstance
from nodetender.core.model.requests import EVICTION_DELAY, LONGEST_DELAY, LONGEST_PAUSE, POLL
from nodetender.core.model.result import Cause
from nodetender.core.owner import is_owned_by_another
from nodetender.core.steps import hooks
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.node import Change
from nodetender.core.steps.situation import MARGIN

QUICKEST_POLL = timedelta(seconds=2)
LAST_STRETCH = timedelta(seconds=35)  # before a warning's deadline, in which an empty Node is watched again
# How long a message stays the requeue owner without a write: with a deadline, and without.
SHORT_TERM, LONG_TERM = timedelta(seconds=30), timedelta(minutes=5)
QUEUE_LAG = timedelta(seconds=15)  # that a follow-up may be late within that term


@dataclass(frozen=True)
class NextPass:
    at: datetime | None = None
    cause: Cause = Cause.RECHECK
    owner: str | None = None  # without one, the pass is left to the sweep
    owned_until: datetime | None = None
    is_owned_elsewhere: bool = False  # another message's follow-up makes it
    next_step: datetime | None = None  # the first time at which something falls due, as opposed to a poll


@dataclass(frozen=True, order=True)
class _Wake:
    at: datetime
    cause: Cause
    is_poll: bool = False


def next_pass_of(
    context: PlanContext, change: Change, progress: Progress | None, drain: Drain | None
) -> NextPass:
    mark, now = context.mark, context.now
    has_news = bool(change) or _has_news(context, progress)
    wakes = [
        *_for_the_node(context, progress, has_news),
        *_for_the_pods(context, drain),
        *_for_the_reasons(context, progress),
    ]
    wakes = sorted(wake for wake in wakes if now < wake.at < NEVER)
    at = wakes[0].at if wakes else None
    if (
        mark
        and is_owned_by_another(mark, context.work, now)
        and (not has_news or _is_soon(context, mark, at))
    ):
        return NextPass(
            mark.requeue_at, owner=mark.requeue_owner, owned_until=mark.owned_until, is_owned_elsewhere=True
        )
    step = next((wake.at for wake in wakes if not wake.is_poll), None)
    if not at or at - now > LONGEST_DELAY:
        return NextPass(at, next_step=step)
    return NextPass(
        at,
        wakes[0].cause,
        context.work.message_id,
        at + _ownership_term(context, progress, at),
        next_step=step,
    )


def _drain_has_an_end(context: PlanContext) -> bool:
    """False if EC2 has forgotten the instance and no reason runs out: its passes would go on for ever."""
    ends = (expiry(reason, context.policy) for reason in context.reasons)
    is_listed = context.observed.instance is not NoInstance.ABSENT
    return is_listed or context.is_urgent or any(end and end > context.now for end in ends)


def _ownership_term(context: PlanContext, progress: Progress | None, at: datetime) -> timedelta:
    """A drain that drags on is written to less and less, and its lost follow-up is noticed later."""
    if context.is_urgent or not (progress and progress.drain_start) or at - context.now > LONGEST_PAUSE:
        return SHORT_TERM + QUEUE_LAG
    return min(max(context.now - progress.drain_start, SHORT_TERM), LONG_TERM) + QUEUE_LAG


def _has_news(context: PlanContext, progress: Progress | None) -> bool:
    """A reason has come or gone, or the work has entered a new stage."""

    def stage(one: Progress | None) -> tuple[bool, datetime | None]:
        return bool(one), one.drain_start if one else None

    mark = context.mark
    return not mark or mark.reasons != context.reasons or stage(context.earlier_progress) != stage(progress)


def _is_soon(context: PlanContext, mark: Mark, wanted: datetime | None) -> bool:
    """Whether the owner's follow-up comes soon enough for the news that this pass has."""
    if not (mark.requeue_at and wanted):
        return False
    if context.is_off or not context.is_urgent:
        return mark.requeue_at <= wanted + LONGEST_PAUSE
    is_in_the_warnings_queue = any(reason.is_live(context.now) for reason in mark.reasons)
    return is_in_the_warnings_queue and mark.requeue_at <= wanted + POLL


def _for_the_node(context: PlanContext, progress: Progress | None, has_news: bool) -> Iterator[_Wake]:
    now, node, takeover = context.now, context.observed.node, context.evidence.takeover
    # To begin evicting; and after a fence, because the instance may have started while we wrote it.
    if progress and has_news:
        yield _Wake(now + EVICTION_DELAY, Cause.DRAIN if context.is_draining else Cause.RECHECK)
    if context.level is Level.REMOVE and node and not node.deletion:
        yield _Wake(now + QUICKEST_POLL, Cause.RECHECK)
    if takeover.kubelet is Kubelet.UNPROVEN and takeover.known_by:
        yield _Wake(min(takeover.known_by, now + POLL), Cause.UNCONFIRMED)


def _for_the_pods(context: PlanContext, drain: Drain | None) -> Iterator[_Wake]:
    now, mark = context.now, context.mark
    if not (context.is_draining and _drain_has_an_end(context)):
        return
    if not drain:
        if mark and mark.requeue_owner:  # the pass that lists the pods was lost
            yield _Wake(now + EVICTION_DELAY, Cause.DRAIN)
        return
    terms = drain.situation.terms
    yield from (_Wake(time, Cause.DRAIN) for time in drain.times())
    if drain.remaining:  # passes thin out as a drain drags on
        pause = min(
            max((now - drain.situation.began) / 5, QUICKEST_POLL), POLL if terms.is_timed else LONGEST_PAUSE
        )
        yield _Wake(now + pause, Cause.DRAIN, is_poll=True)
    # A pod can still land on a drained Node, and it too is told in time.
    elif (
        terms.is_timed
        and (then := max(terms.deadline - LAST_STRETCH, now + POLL * 2)) <= terms.deadline - MARGIN
    ):
        yield _Wake(then, Cause.DRAIN, is_poll=True)


def _for_the_reasons(context: PlanContext, progress: Progress | None) -> Iterator[_Wake]:
    yield from (_Wake(time, Cause.DRAIN) for time in hooks.times(context, progress))
    for intent in context.intents:
        times = (intent.start, intent.gives_way, expiry(intent.reason, context.policy))
        yield from (_Wake(time, Cause.RECHECK) for time in times if time)
        if intent.reason.waiting_hook:
            yield _Wake(context.now + POLL, Cause.DRAIN, is_poll=True)
        if _is_unconfirmed(intent.reason, context):
            yield _Wake(context.now + POLL, Cause.UNCONFIRMED, is_poll=True)


def _is_unconfirmed(reason: Notice, context: PlanContext) -> bool:
    is_disputed = reason.kind in DOWN and reason.kind is not context.evidence.state
    was_not_asked = context.observed.instance is NoInstance.UNKNOWN and reason.is_final
    return is_disputed and not was_not_asked and abs(context.now - reason.time) < EC2_LAG
