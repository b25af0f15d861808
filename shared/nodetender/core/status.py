"""How far the work on an instance has come, and its one start and one outcome."""

from collections.abc import Sequence

from nodetender.core.context import PlanContext
from nodetender.core.evidence.takeover import Kubelet
from nodetender.core.model.actions import Finished, Outcome, Started
from nodetender.core.model.intent import NEVER, Level
from nodetender.core.model.mark import Progress
from nodetender.core.model.pods import Pod
from nodetender.core.phase import has_begun_draining
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.verdicts import belongs_to_the_node


def progress_so_far(context: PlanContext) -> Progress | None:
    """None until something is done, and again once it is undone."""
    earlier, intent = context.earlier_progress, context.intent
    if context.evidence.takeover.kubelet is Kubelet.UNPROVEN:
        return earlier
    claim_is_going = context.doomed_claims or (earlier and intent and intent.deletes_claims)
    if not (claim_is_going or (context.observed.node and context.level > Level.NONE)):
        return None
    progress = earlier or Progress()
    past_cordon = context.is_draining or context.level >= Level.DRAIN
    return progress.model_copy(
        update={"drain_start": (progress.drain_start or context.now) if past_cordon else None}
    )


def progress_at(level: Level, context: PlanContext, drain: Drain | None) -> Progress | None:
    """Once this pass has brought the Node to that level."""
    progress = drain.progress if drain else progress_so_far(context)
    if progress and level >= Level.DRAIN and not progress.excluded:
        return progress.model_copy(update={"excluded": context.now})
    return progress


def start(context: PlanContext, progress: Progress | None) -> Started | None:
    if progress and context.intent and not context.earlier_progress:
        return Started(context.intent.reason, voluntary=context.intent.budgeted)
    return None


def outcome(context: PlanContext, progress: Progress | None, drain: Drain | None) -> Finished | None:
    """Only on the pass that reaches it."""
    tally, intent = progress or context.earlier_progress, context.intent
    if not tally or tally.finished or not (result := _outcome(context, progress, drain)):
        return None
    ends = min(intent.terms.deadline, intent.terms.turns_from) if intent else NEVER
    return Finished(
        result,
        intent.reason if intent else (context.mark or context).reasons[0],
        evicted=_evicted(context, tally, drain),
        blocked=tally.blocked,
        deleted=tally.deleted,
        seconds_left=int((ends - context.now).total_seconds()) if ends < NEVER else None,
        stayed=_outstaying_the_fence(context.observed.pods or ()) if result is Outcome.FENCED else (),
    )


def with_outcome(progress: Progress | None, finished: Finished | None) -> Progress | None:
    return progress.model_copy(update={"finished": True}) if finished and progress else progress


def _outcome(context: PlanContext, progress: Progress | None, drain: Drain | None) -> Outcome | None:
    if not (node := context.observed.node):
        return _outcome_without_node(context)
    if context.evidence.takeover.kubelet is Kubelet.UNPROVEN:
        return None
    if not progress:
        return Outcome.TIMED_OUT if node.mark_is_unreadable else Outcome.UNDONE
    if context.is_off:
        return Outcome.FENCED if context.level >= Level.FENCE else Outcome.STOPPED
    if drain and drain.is_done:
        return Outcome.DRAINED
    return Outcome.TIMED_OUT if drain and drain.is_out_of_time else None


def _outcome_without_node(context: PlanContext) -> Outcome | None:
    if not context.earlier_progress:
        return Outcome.CLAIM_DELETED
    # A rebalance cordon at 10:00 queues a recheck for 10:10. At 10:02 the instance terminates, and that event
    # deletes the Node and reports the outcome. The recheck, which watched no drain, must not report another.
    hook_waits = any(reason.waiting_hook for reason in context.reasons)
    return Outcome.GONE if has_begun_draining(context.mark) and not hook_waits else None


def _evicted(context: PlanContext, tally: Progress, drain: Drain | None) -> int:
    others = len({*_not_told(context, tally, drain), *tally.deleted})
    if context.observed.pods is None:  # as when the Node is gone, so the last pass's count stands
        others = max(others, tally.untold + len(tally.deleted))
    return max(0, tally.pods - others)


def _not_told(context: PlanContext, tally: Progress, drain: Drain | None) -> list[str]:
    if drain:
        return [pod.key for pod, _ in drain.remaining if not pod.deletion]
    # A held pod that the fence has ended since was not evicted either.
    pods = context.observed.pods or ()
    return [*tally.blocked, *(pod.key for pod in pods if pod.is_active and not belongs_to_the_node(pod))]


def _outstaying_the_fence(pods: Sequence[Pod]) -> tuple[str, ...]:
    return tuple(
        pod.key for pod in pods if pod.tolerates_fence and pod.is_active and not belongs_to_the_node(pod)
    )
