"""When the next look at a Node is, and who makes it.

One booking on the mark keeps it to about one follow-up in flight, however many messages name the instance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodetender.core.believe import EC2_LAG, expiry
from nodetender.core.context import PlanContext
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import DOWN
from nodetender.core.model.observed import NoInstance
from nodetender.core.model.requests import EVICTION_DELAY, LONGEST_DELAY, POLL
from nodetender.core.rules import Level
from nodetender.core.steps.node import Change
from nodetender.core.steps.pods import LONGEST_PAUSE, Drain

OVERDUE = timedelta(seconds=30)  # after this, the booked follow-up is taken for lost


@dataclass(frozen=True)
class Booking:
    requeue_at: datetime | None = None
    requeue_owner: str | None = None  # without one, the look is left to the sweep
    kept: bool = False  # another message made it, and its follow-up is on the way


def book(context: PlanContext, change: Change, progress: Progress | None, pods: Drain | None) -> Booking:
    old, now = context.old, context.now
    changed = (
        bool(change)
        or not old
        or old.reasons != context.reasons
        or _stage(context.before) != _stage(progress)
    )
    wanted = min((time for time in _look_times(context, progress, pods, changed) if time > now), default=None)
    if old and is_anothers_turn(context) and (not changed or _is_soon_enough(context, old, wanted)):
        return Booking(old.requeue_at, old.requeue_owner, kept=True)
    if wanted and wanted - now <= LONGEST_DELAY:
        return Booking(wanted, context.work.message_id)
    return Booking(wanted)


def _stage(progress: Progress | None) -> tuple[bool, bool]:
    return bool(progress), bool(progress and progress.drain_start)


def is_anothers_turn(context: PlanContext) -> bool:
    """Whether a follow-up that another message booked is on the way."""
    mark = context.old
    if not (mark and mark.requeue_owner and mark.requeue_at):
        return False
    return not is_overdue(mark, context.now) and not context.work.holds(mark)


def is_overdue(mark: Mark, now: datetime) -> bool:
    return bool(mark.requeue_owner and mark.requeue_at and now > mark.requeue_at + OVERDUE)


def _is_soon_enough(context: PlanContext, mark: Mark, wanted: datetime | None) -> bool:
    if not (mark.requeue_at and wanted):
        return False
    if context.is_off or not context.is_urgent:
        return mark.requeue_at <= wanted + LONGEST_PAUSE
    in_the_warnings_queue = any(reason.is_live(context.now) for reason in mark.reasons)
    return in_the_warnings_queue and mark.requeue_at <= wanted + POLL


def _look_times(
    context: PlanContext, progress: Progress | None, pods: Drain | None, changed: bool
) -> Iterator[datetime]:
    now, node = context.now, context.observed.node
    # To begin evicting; and after a fence, because the instance may have started while we wrote it.
    if progress and changed:
        yield now + EVICTION_DELAY
    if context.draining and _will_end(context):
        if pods and pods.requeue_at:
            yield pods.requeue_at
        elif not pods and context.old and context.old.requeue_owner:  # the look that lists the pods was lost
            yield now + EVICTION_DELAY
    if context.level is Level.REMOVE and node and not node.deletion:
        yield now + EVICTION_DELAY * 2
    for intent in context.intents:
        reason = intent.reason
        yield from filter(None, (intent.start, intent.gives_way, expiry(reason, context.policy)))
        unconfirmed = reason.kind in DOWN and reason.kind is not context.belief.state
        if (unconfirmed and abs(now - reason.time) < EC2_LAG) or (reason.hook and not reason.over):
            yield now + POLL


def _will_end(context: PlanContext) -> bool:
    """With no word from EC2 and no notice that runs out, nothing would end the looks at a drain."""
    ends = (expiry(reason, context.policy) for reason in context.reasons)
    return (
        context.observed.instance is not NoInstance.ABSENT
        or context.is_urgent
        or any(end and end > context.now for end in ends)
    )
