"""What the answers to a plan mean for its messages: the follow-up goes out, or they are delivered again."""

from datetime import datetime

from nodetender.core.model.actions import DeletePod, Evict, Heartbeat, PatchNode, Release, Write
from nodetender.core.model.mark import Mark
from nodetender.core.model.requests import Work
from nodetender.core.model.result import Applied, Requeue, Result, Status
from nodetender.core.steps.situation import RETRYING


def follow_up(work: Work, result: Result, applied: Applied, now: datetime) -> Requeue | None:
    """The planned one, with what was learnt after the mark was written."""
    unfinished = _unfinished(result, applied)
    if not (planned := (unfinished and result.if_unfinished) or result.requeue):
        return None
    unrecorded = any(isinstance(write, PatchNode) for write in unfinished)
    return planned.carrying(
        mark=planned.request.mark and _with_answers(planned.request.mark, applied, now),
        unrecorded=planned.request.unrecorded or unrecorded,
        heartbeat_due=_heartbeat_due(work, result, applied, now),
    )


def why_redelivered(result: Result, applied: Applied) -> str | None:
    """Why the messages must come again. Urgent work goes on in its follow-up instead."""
    unfinished = _unfinished(result, applied)
    if result.if_unfinished or not unfinished:
        return None
    return applied.answers[unfinished[0]].why


def longest_back_off_seconds(work: Work, now: datetime) -> int | None:
    """A failed message comes again more and more often as its warning's deadline nears."""
    left = [(one.due - now).total_seconds() for one in work.live_notices(now) if one.is_live_warning(now)]
    return max(1, int(min(left) / 8)) if left else None


def _unfinished(result: Result, applied: Applied) -> list[Write]:
    """A refused pod, or a failed release, is left to the drain's next pass. With no drain there is none."""
    settled = {Status.DONE, Status.NOT_NEEDED, *([Status.REFUSED] if result.verdicts else [])}
    releases = applied.turned_down(Release)
    return [
        write
        for write in result.writes
        if not (write.best_effort or applied.status(write) in settled or write in releases)
    ]


def _with_answers(mark: Mark, applied: Applied, now: datetime) -> Mark:
    if not (progress := mark.progress):
        return mark
    tried = applied.turned_down(Release)
    retried = [one for one in tried if applied.status(one) is Status.FAILED and now <= one.retried_until]
    unreleased = {one.pod.key for one in tried if one not in retried}
    # Voluntary work retries until the lead time, which can be weeks away, so people must hear of it.
    is_lasting = progress.drain_start and now > progress.drain_start + RETRYING
    failing = {one.pod.key: applied.why(one) for one in retried if is_lasting}
    told = {one.pod.key for one in (*applied.done(Evict), *applied.done(DeletePod))}
    update = {
        "untold": max(0, progress.untold - len(told)),
        "blocked": progress.blocked | failing | applied.refused,
        "deleted": tuple(sorted({*progress.deleted, *(write.pod.key for write in applied.done(DeletePod))})),
        "not_replaceable": tuple(sorted({*progress.not_replaceable, *unreleased})),
    }
    return mark.model_copy(update={"progress": progress.model_copy(update=update)})


def _heartbeat_due(work: Work, result: Result, applied: Applied, now: datetime) -> datetime | None:
    """One that failed is tried again sooner, but not at each pass: Auto Scaling may be throttling us."""
    waits = [
        write.interval if applied.is_done(write) else write.interval / 4
        for write in result.writes
        if isinstance(write, Heartbeat)
    ]
    return now + min(waits) if waits else work.heartbeat_due
