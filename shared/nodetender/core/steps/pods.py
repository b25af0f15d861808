"""The pods' step: their verdicts become evictions and deletes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Action, DeletePod, Evict, PodWrite
from nodetender.core.model.mark import Progress
from nodetender.core.model.pods import Pod
from nodetender.core.model.requests import EVICTION_DELAY, LONGEST_PAUSE, POLL
from nodetender.core.steps.verdicts import (
    MOST_GRACE_SECONDS,
    Do,
    Situation,
    Verdict,
    goes_last,
    grace_seconds,
    verdict,
)

LATE_GRACE = timedelta(seconds=45)  # enough for an eviction, a delete and the grace


@dataclass(frozen=True)
class Drain:
    began: datetime
    verdicts: tuple[tuple[Pod, Verdict], ...]
    progress: Progress
    out_of_time: bool  # the deadline has passed, and no pod is still owed its grace
    requeue_at: datetime | None

    @property
    def remaining(self) -> list[Pod]:
        return [pod for pod, ruling in self.verdicts if ruling.do is not Do.STAY]

    def actions(self, needs: tuple[Action, ...]) -> Iterator[PodWrite]:
        # A pod that was refused may be slow to refuse again, so it goes behind the others.
        for pod, ruling in sorted(self.verdicts, key=lambda pair: pair[0].key in self.progress.blocked):
            if ruling.do is Do.DELETE:
                yield DeletePod(pod, grace_seconds(pod), needs=needs)
            elif ruling.do is Do.EVICT:
                yield Evict(pod, needs=needs)


def pods_step(context: PlanContext, progress: Progress | None) -> Drain | None:
    node, pods, intent = context.observed.node, context.observed.pods, context.intent
    began = context.earlier_progress and context.earlier_progress.drain_start
    if not (node and intent and progress and began and context.is_draining) or pods is None:
        return None
    if context.now < began + EVICTION_DELAY:
        return None
    situation = Situation(intent, context.policy, context.now, began)
    remaining = must_leave(pods, situation)
    situation = replace(
        situation,
        karpenter_drains=node.has_taint("karpenter.sh/disrupted") and intent.deletes_claims,
        ordinary_pods_remain=not all(map(goes_last, remaining)),
        has_tried_eviction=progress.pods > 0,
    )
    verdicts = tuple((pod, verdict(pod, situation)) for pod in pods)
    requeue_at = min(_times(remaining, situation), default=None)
    return Drain(
        began, verdicts, _tally(progress, verdicts), _is_out_of_time(remaining, situation), requeue_at
    )


def must_leave(pods: Sequence[Pod], situation: Situation) -> list[Pod]:
    return [pod for pod in pods if verdict(pod, situation).do is not Do.STAY]


def _tally(progress: Progress, verdicts: Sequence[tuple[Pod, Verdict]]) -> Progress:
    verdicts = [(pod, ruling) for pod, ruling in verdicts if ruling.do is not Do.STAY]
    deleted = {*progress.deleted, *(pod.key for pod, ruling in verdicts if ruling.do is Do.DELETE)}
    still_matter = deleted | {pod.key for pod, _ in verdicts if not pod.deletion}
    update = {
        "pods": max(progress.pods, len(verdicts)),
        "blocked": {pod: cause for pod, cause in progress.blocked.items() if pod in still_matter},
        "deleted": tuple(sorted(deleted)),
    }
    return progress.model_copy(update=update)


def _times(remaining: Sequence[Pod], situation: Situation) -> Iterator[datetime]:
    now = situation.now
    if remaining:  # passes thin out as a drain drags on
        longest = POLL if situation.intent.deadline else LONGEST_PAUSE
        yield now + min(max((now - situation.began) / 5, timedelta(seconds=2)), longest)
    for pod in remaining:
        if (
            (last_call := situation.last_call(pod))
            and situation.policy.delete_at_deadline
            and not pod.deletion
        ):
            yield max(last_call if situation.is_last_try(pod) else last_call - POLL, now + EVICTION_DELAY)


def _is_out_of_time(remaining: Sequence[Pod], situation: Situation) -> bool:
    deadline, now = situation.intent.deadline, situation.now
    if not deadline:
        return False
    # A drain that began late still gives each pod its SIGTERM and its grace.
    owed_grace = situation.policy.delete_at_deadline and any(
        not pod.deletion or now < pod.deletion <= now + timedelta(seconds=MOST_GRACE_SECONDS + 1)
        for pod in remaining
    )
    return now >= (max(deadline, situation.began) + LATE_GRACE if owed_grace else deadline)
