"""How far the work on an instance has come, and its one start and one outcome."""

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Finished, Started
from nodetender.core.model.mark import Progress
from nodetender.core.rules import Level
from nodetender.core.steps.pods import Drain


def progress_so_far(context: PlanContext) -> Progress | None:
    """None until something is done, and again once it is undone."""
    claim_is_going = context.doomed_claims or (
        context.before and context.intent and context.intent.deletes_claims
    )
    if not (claim_is_going or (context.observed.node and context.level > Level.NONE)):
        return None
    progress = context.before or Progress()
    past_cordon = context.draining or context.level >= Level.DRAIN
    drain_start = (progress.drain_start or context.now) if past_cordon else None
    return progress.model_copy(update={"drain_start": drain_start, "blocked": _blocked(context)})


def start(context: PlanContext, progress: Progress | None) -> Started | None:
    if progress and context.intent and not context.before:
        return Started(context.intent.reason, voluntary=context.intent.budgeted)
    return None


def outcome(context: PlanContext, progress: Progress | None, pods: Drain | None) -> Finished | None:
    """Only on the look that reaches it."""
    tally = progress or context.before
    if not tally or tally.finished or not (result := _result(context, progress, pods)):
        return None
    deadline = context.intent and context.intent.deadline
    stayed = {pod.key for pod in pods.remaining if not pod.deletion} if pods else set(tally.blocked)
    return Finished(
        result,
        context.intent.reason
        if context.intent
        else (context.old.reasons if context.old else context.reasons)[0],
        evicted=max(0, tally.pods - len(stayed | set(tally.deleted))),
        blocked=tally.blocked,
        deleted=tally.deleted,
        seconds_left=int((deadline - context.now).total_seconds()) if deadline else None,
    )


def _result(context: PlanContext, progress: Progress | None, pods: Drain | None) -> str | None:
    node = context.observed.node
    if not node and not context.before:
        return "claim-deleted"
    if not node:
        # A follow-up that was not watching a drain may be one that a later booking replaced.
        watched = context.before and context.before.drain_start
        hook_waits = any(reason.hook and not reason.over for reason in context.reasons)
        return "gone" if watched and not hook_waits else None
    if not progress:
        return "timed-out" if node.mark_is_unreadable else "undone"
    if context.is_off:
        return "fenced" if context.level >= Level.FENCE else "stopped"
    if pods and not pods.remaining:
        return "drained"
    return "timed-out" if pods and pods.out_of_time else None


def _blocked(context: PlanContext) -> dict[str, str]:
    """Refusals are learnt after the mark is written, so the latest come with the follow-up."""
    if not (context.old and context.before):
        return {}
    carried = context.work.carried(context.old.requeue_owner)
    return context.before.blocked | (carried.progress.blocked if carried and carried.progress else {})
