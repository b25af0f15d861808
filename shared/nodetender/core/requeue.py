"""When to come back to an instance, and why. Every follow-up of the consumer's is made here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from nodetender.core.context import PlanContext
from nodetender.core.evidence import expiry
from nodetender.core.evidence.power import EC2_LAG, unconfirmed
from nodetender.core.mode import is_dry_run
from nodetender.core.model.actions import Heartbeat, PostEvent
from nodetender.core.model.intent import Level
from nodetender.core.model.kinds import DOWN, UP, Kind
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import NOTICE_PERIOD, Notice
from nodetender.core.model.observed import NoInstance
from nodetender.core.model.requests import EVICTION_DELAY, LONGEST_DELAY, LONGEST_PAUSE, POLL, Request, Work
from nodetender.core.model.result import Applied, Cause, Requeue, Result, RunMode, Status
from nodetender.core.owner import is_owned_by_another
from nodetender.core.steps.node import Change
from nodetender.core.steps.pods import Drain

JOIN_POLL = timedelta(seconds=10)
DETACH_POLL = timedelta(seconds=2)


@dataclass(frozen=True)
class NextPass:
    """The Node's, as its mark records it."""

    at: datetime | None = None
    owner: str | None = None  # without one, the pass is left to the sweep
    cause: Cause = Cause.RECHECK
    is_anothers: bool = False  # another message's follow-up makes it


def next_pass(
    context: PlanContext, change: Change, progress: Progress | None, drain: Drain | None
) -> NextPass:
    mark, now = context.mark, context.now
    has_news = bool(change) or not mark or mark.reasons != context.reasons or _begins_a_stage(mark, progress)
    times = [*_for_the_node(context, progress, drain, has_news), *_for_the_reasons(context)]
    at, cause = min((one for one in times if one[0] > now), default=(None, Cause.RECHECK))
    if (
        mark
        and is_owned_by_another(mark, context.work, now)
        and (not has_news or _is_soon(context, mark, at))
    ):
        return NextPass(mark.requeue_at, mark.requeue_owner, is_anothers=True)
    return NextPass(at, context.work.message_id if at and at - now <= LONGEST_DELAY else None, cause)


def requeue(context: PlanContext, result: Result, mark: Mark | None, following: NextPass) -> Requeue | None:
    """One follow-up, at the earliest time that any cause wants, with all that each must remember."""
    if result.mode is RunMode.DRY_RUN:
        return None
    work, now = context.work, context.now
    waiting = _until_confirmed(work, context.evidence.state, now)
    if is_dry_run(result):
        return _merged([_while_paused(context), waiting])
    wanted = _merged([_of_the_mark(mark, following, now), waiting, _until_joined(context)])
    # In a storm, posting Events now would hold up the next Node's cordon.
    has_events = any(isinstance(action, PostEvent) for action in result.actions)
    if not (has_events and any(notice.is_live(now) for notice in work.notices)):
        return wanted
    if not wanted or wanted.at > now + POLL:
        wanted = _merged(
            [wanted, Requeue(Request.about(work.instance_id), now + EVICTION_DELAY, cause=Cause.EVENTS)]
        )
    return wanted and replace(wanted, carries_events=True)


def machines_requeue(
    work: Work, of_node: Result | None, state: Kind | None, scan_due: datetime | None, now: datetime
) -> Requeue | None:
    """For Cluster API's objects, unless the Node's pass has already seen to it."""
    if of_node and of_node.requeue and of_node.requeue.cause is Cause.SCAN_DUE:
        return None
    if scan_due:
        request = Request.about(work.instance_id, notices=work.state_changes, swept=work.swept)
        return Requeue(request, scan_due, work.is_urgent(now), cause=Cause.SCAN_DUE)
    return None if of_node else _until_confirmed(work, state, now)


def _until_confirmed(work: Work, state: Kind | None, now: datetime) -> Requeue | None:
    if not (notices := unconfirmed(work.notices, state, now)):
        return None
    return Requeue(Request.about(work.instance_id, notices=notices), now + POLL, cause=Cause.UNCONFIRMED)


def until_scan(work: Work, at: datetime, now: datetime) -> Requeue:
    request = Request.about(work.instance_id, notices=work.notices, mark=work.carried(), swept=work.swept)
    return Requeue(request, at, work.is_urgent(now), cause=Cause.SCAN_DUE)


def with_answers(planned: Requeue, applied: Applied) -> Requeue:
    """Refusals are learnt after the mark is written, so they reach the next pass in its follow-up."""
    mark = planned.request.mark
    return planned.carrying(mark=mark.with_refusals(applied.refused)) if mark and applied.refused else planned


def why_redelivered(applied: Applied) -> str | None:
    """Why the messages must come again. A drain goes on without a heartbeat, unless that was its proof."""
    is_held_up = any(answer.status is Status.SKIPPED for answer in applied.answers.values())
    failures = (
        why for write, why in applied.failed.items() if is_held_up or not isinstance(write, Heartbeat)
    )
    return next(failures, None)


def _merged(wishes: Sequence[Requeue | None]) -> Requeue | None:
    if not (wanted := sorted(filter(None, wishes), key=lambda one: one.at)):
        return None
    requests = [one.request for one in wanted]
    return replace(wanted[0], urgent=any(one.urgent for one in wanted)).carrying(
        notices=tuple(dict.fromkeys(notice for request in requests for notice in request.notices)),
        mark=next((request.mark for request in requests if request.mark), None),
        since=wanted[0].at if any(request.since for request in requests) else None,
    )


def _of_the_mark(mark: Mark | None, following: NextPass, now: datetime) -> Requeue | None:
    if not (mark and following.owner and following.at) or following.is_anothers:
        return None
    live_then = any(reason.is_live(following.at - EVICTION_DELAY) for reason in mark.reasons)
    urgent = live_then and following.at - now <= NOTICE_PERIOD
    return Requeue(Request.about(mark.instance_id, mark=mark), following.at, urgent, cause=following.cause)


def _while_paused(context: PlanContext) -> Requeue | None:
    """Nothing was recorded, so live notices wait in a follow-up. The sweep comes again by itself."""
    work, node, now = context.work, context.observed.node, context.now
    live = tuple(reason for reason in context.reasons if reason.is_live(now))
    if not live or work.swept or not work.is_urgent(now):
        return None
    request = Request.about(work.instance_id, notices=live, mark=node and node.mark)
    return Requeue(request, now + POLL, urgent=True, cause=Cause.PAUSED)


def _until_joined(context: PlanContext) -> Requeue | None:
    """An instance can be warned while it boots, and the sweep cannot recover a warning."""
    instance, then = context.observed.last_known, context.now + JOIN_POLL
    warnings = tuple(notice for notice in context.work.notices if notice.is_live_warning(then))
    if not (warnings and instance and instance.state in UP) or context.observed.node:
        return None
    request = Request.about(instance.id, notices=warnings, since=then)
    return Requeue(request, then, urgent=True, cause=Cause.NOT_JOINED)


def _begins_a_stage(mark: Mark, progress: Progress | None) -> bool:
    def stage(one: Progress | None) -> tuple[bool, bool]:
        return bool(one), bool(one and one.drain_start)

    return stage(mark.progress) != stage(progress)


def _is_soon(context: PlanContext, mark: Mark, wanted: datetime | None) -> bool:
    """Whether the owner's follow-up comes soon enough for the news that this pass has."""
    if not (mark.requeue_at and wanted):
        return False
    if context.is_off or not context.is_urgent:
        return mark.requeue_at <= wanted + LONGEST_PAUSE
    is_in_the_warnings_queue = any(reason.is_live(context.now) for reason in mark.reasons)
    return is_in_the_warnings_queue and mark.requeue_at <= wanted + POLL


def _for_the_node(
    context: PlanContext, progress: Progress | None, drain: Drain | None, has_news: bool
) -> Iterator[tuple[datetime, Cause]]:
    now, node, mark = context.now, context.observed.node, context.mark
    # To begin evicting; and after a fence, because the instance may have started while we wrote it.
    if progress and has_news:
        yield now + EVICTION_DELAY, Cause.DRAIN if context.is_draining else Cause.RECHECK
    if context.level is Level.REMOVE and node and not node.deletion:
        yield now + DETACH_POLL, Cause.RECHECK
    if not (context.is_draining and _will_end(context)):
        return
    if drain and drain.requeue_at:
        yield drain.requeue_at, Cause.DRAIN
    elif not drain and mark and mark.requeue_owner:  # the pass that lists the pods was lost
        yield now + EVICTION_DELAY, Cause.DRAIN


def _for_the_reasons(context: PlanContext) -> Iterator[tuple[datetime, Cause]]:
    for intent in context.intents:
        times = (intent.start, intent.gives_way, expiry(intent.reason, context.policy))
        yield from ((time, Cause.RECHECK) for time in times if time)
        if intent.reason.waiting_hook:
            yield context.now + POLL, Cause.DRAIN
        if _is_unconfirmed(intent.reason, context):
            yield context.now + POLL, Cause.UNCONFIRMED


def _is_unconfirmed(reason: Notice, context: PlanContext) -> bool:
    differs = reason.kind in DOWN and reason.kind is not context.evidence.state
    return differs and abs(context.now - reason.time) < EC2_LAG


def _will_end(context: PlanContext) -> bool:
    """With no word from EC2 and no notice that runs out, nothing would end the passes over a drain."""
    ends = (expiry(reason, context.policy) for reason in context.reasons)
    is_listed = context.observed.instance is not NoInstance.ABSENT
    return is_listed or context.is_urgent or any(end and end > context.now for end in ends)
