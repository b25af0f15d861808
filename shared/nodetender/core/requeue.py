"""When to come back to an instance, and why. Every follow-up of the consumer's is made here."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from nodetender.core.context import PlanContext
from nodetender.core.evidence.power import unconfirmed
from nodetender.core.mode import is_dry_run
from nodetender.core.model.actions import PodWrite, PostEvent
from nodetender.core.model.kinds import UP, Kind
from nodetender.core.model.mark import Mark
from nodetender.core.model.notices import NOTICE_PERIOD
from nodetender.core.model.requests import EVICTION_DELAY, POLL, Request, Work
from nodetender.core.model.result import PATIENCE, Cause, Requeue, Result, RunMode
from nodetender.core.next_pass import NextPass
from nodetender.core.steps.launches import still_watched

JOIN_POLL = timedelta(seconds=10)
LAUNCH_POLL = timedelta(seconds=15)
LONGEST_EVENT_DELAY = timedelta(seconds=15)  # into a drain
# The follow-up waits this long for the pods' answers: past a webhook's usual 10 s, well within a hook's 30.
LONGEST_PASS = timedelta(seconds=12)


def with_requeue(context: PlanContext, result: Result, mark: Mark | None, next_pass: NextPass) -> Result:
    """One follow-up, at the earliest time that any cause wants, with all that each must remember."""
    if result.mode is RunMode.DRY_RUN:
        return result
    work, now = context.work, context.now
    waiting = _merged([_until_confirmed(work, context.evidence.state, now), _until_ready(context)])
    if is_dry_run(result):
        return replace(result, requeue=_merged([_while_paused(context), waiting]))
    wanted = _merged([_of_the_mark(mark, next_pass, now), waiting, _until_joined(context)])
    if wanted and _drains_in_place(context, next_pass):
        wanted = replace(wanted, in_place=True)
    if not (mark and context.retries_in_follow_up):
        return replace(result, requeue=_with_events(wanted, result, context))
    retry = Requeue(
        Request.about(work.instance_id, mark=mark), now + POLL, context.is_urgent, cause=Cause.DRAIN
    )
    has_pods = any(isinstance(write, PodWrite) for write in result.writes)
    latest = min(next_pass.next_step or now + LONGEST_PASS, now + LONGEST_PASS) if has_pods else now
    return replace(
        result,
        requeue=_with_events(wanted, result, context),
        if_unfinished=_merged([wanted, retry]),
        hand_on_by=max(latest, now + PATIENCE),
    )


def as_the_only_record(result: Result) -> Result:
    """For a pass that leaves the Node's patch, and so the mark, to its follow-up."""
    return replace(
        result,
        requeue=result.requeue and result.requeue.carrying(unrecorded=True),
        if_unfinished=result.if_unfinished and result.if_unfinished.carrying(unrecorded=True),
    )


def until_scan(work: Work, at: datetime, now: datetime) -> Requeue:
    return Requeue(_once_more(work), at, work.is_urgent(now), cause=Cause.SCAN_DUE)


def until_reachable(work: Work, now: datetime) -> Requeue:
    return Requeue(_once_more(work), now + POLL, urgent=True, cause=Cause.UNREACHABLE)


def machines_requeue(
    work: Work, of_node: Result | None, state: Kind | None, scan_due: datetime | None, now: datetime
) -> Requeue | None:
    """For Cluster API's objects, unless the Node's pass has already seen to it."""
    if of_node and of_node.requeue and of_node.requeue.cause in (Cause.SCAN_DUE, Cause.UNREACHABLE):
        return None
    if scan_due:
        request = Request.about(work.instance_id, notices=work.state_changes, swept=work.swept)
        return Requeue(request, scan_due, work.is_urgent(now), cause=Cause.SCAN_DUE)
    return None if of_node else _until_confirmed(work, state, now)


def _drains_in_place(context: PlanContext, next_pass: NextPass) -> bool:
    """With no storm to wait for, a warning's pods are told in the same invocation as its Node."""
    work = context.work
    is_first = not (work.carried() or context.has_begun_draining)
    is_warned = context.is_draining and any(notice.is_live_warning(context.now) for notice in work.notices)
    return (
        work.is_alone
        and is_first
        and is_warned
        and bool(next_pass.owner)
        and not next_pass.is_owned_elsewhere
    )


def _once_more(work: Work) -> Request:
    return Request.about(
        work.instance_id,
        notices=tuple(dict.fromkeys(work.notices)),
        mark=work.carried(),
        swept=work.swept,
        unrecorded=work.is_unrecorded,
        has_released_pods=work.has_released_pods,
    )


def _merged(wishes: Sequence[Requeue | None]) -> Requeue | None:
    wanted = sorted(filter(None, wishes), key=lambda one: one.at)
    if len(wanted) < 2:
        return next(iter(wanted), None)
    requests = [one.request for one in wanted]
    return replace(wanted[0], urgent=any(one.urgent for one in wanted)).carrying(
        notices=tuple(dict.fromkeys(notice for request in requests for notice in request.notices)),
        mark=next((request.mark for request in requests if request.mark), None),
        since=wanted[0].at if any(request.since for request in requests) else None,
    )


def _of_the_mark(mark: Mark | None, next_pass: NextPass, now: datetime) -> Requeue | None:
    if not (mark and next_pass.owner and next_pass.at) or next_pass.is_owned_elsewhere:
        return None
    live_then = any(reason.is_live(next_pass.at - EVICTION_DELAY) for reason in mark.reasons)
    urgent = live_then and next_pass.at - now <= NOTICE_PERIOD
    return Requeue(Request.about(mark.instance_id, mark=mark), next_pass.at, urgent, cause=next_pass.cause)


def _with_events(wanted: Requeue | None, result: Result, context: PlanContext) -> Requeue | None:
    work, now = context.work, context.now
    has_events = work.events or any(isinstance(action, PostEvent) for action in result.actions)
    if not (has_events and _puts_events_off(context, result)):
        return wanted
    if not wanted or wanted.at > now + POLL:
        wanted = _merged(
            [wanted, Requeue(Request.about(work.instance_id), now + EVICTION_DELAY, cause=Cause.EVENTS)]
        )
    return wanted and replace(wanted, carries_events=True)


def _puts_events_off(context: PlanContext, result: Result) -> bool:
    """In a storm, posting them now would hold up the next Node's cordon, or its evictions."""
    work = context.work
    if not work.events and any(notice.is_live(context.now) for notice in work.notices):
        return True
    began = context.earlier_progress and context.earlier_progress.drain_start
    is_young = bool(began and context.now < began + LONGEST_EVENT_DELAY)
    return work.in_storm and context.is_urgent and bool(result.writes) and is_young


def _until_confirmed(work: Work, state: Kind | None, now: datetime) -> Requeue | None:
    if not (notices := unconfirmed(work.notices, state, now)):
        return None
    return Requeue(Request.about(work.instance_id, notices=notices), now + POLL, cause=Cause.UNCONFIRMED)


def _while_paused(context: PlanContext) -> Requeue | None:
    """Nothing was recorded, so live notices wait in a follow-up. The sweep comes again by itself."""
    work, node, now = context.work, context.observed.node, context.now
    live = tuple(reason for reason in context.reasons if reason.is_live(now))
    if not live or work.swept or not work.is_urgent(now):
        return None
    request = Request.about(work.instance_id, notices=live, mark=node and node.mark)
    return Requeue(request, now + POLL, urgent=True, cause=Cause.PAUSED)


def _until_ready(context: PlanContext) -> Requeue | None:
    """A launch hook waits for the instance's Node. The sweep comes again by itself."""
    if context.work.swept or not (notices := still_watched(context)):
        return None
    then = context.now + LAUNCH_POLL
    request = Request.about(
        context.work.instance_id, notices=notices, since=None if context.observed.node else then
    )
    return Requeue(request, then, cause=Cause.NOT_JOINED)


def _until_joined(context: PlanContext) -> Requeue | None:
    """An instance can be warned while it boots, and the sweep cannot recover a warning.

    A Node can also be deleted under a warning, and register again.
    """
    instance, then = context.observed.last_known, context.now + JOIN_POLL
    warnings = tuple(notice for notice in context.reasons if notice.is_live_warning(then))
    if not warnings or context.observed.node or (instance and instance.state not in UP):
        return None
    request = Request.about(context.work.instance_id, notices=warnings, since=then)
    return Requeue(request, then, urgent=True, cause=Cause.NOT_JOINED)
