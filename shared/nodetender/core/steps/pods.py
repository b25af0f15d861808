"""The pods' step: which pods must leave a Node, and which of them to evict or delete now."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodetender.core.model.actions import Delete, Evict
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import VOLUNTARY
from nodetender.core.model.objects import Node, Pod
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import EVICTION_DELAY, POLL
from nodetender.core.rules import Evicts, Intent

MOST_GRACE_SECONDS = 30
MARGIN_SECONDS = 5  # for the delete to reach the kubelet
LATE_GRACE = timedelta(seconds=45)  # enough for an eviction, a delete and the grace
LONGEST_PAUSE = timedelta(seconds=30)  # between two looks at a drain
STUCK = timedelta(minutes=1)  # past its grace period, a terminating pod is not worth waiting for


@dataclass(frozen=True)
class Drain:
    began: datetime
    remaining: tuple[Pod, ...]
    actions: tuple[Evict | Delete, ...]
    progress: Progress
    out_of_time: bool  # the deadline has passed, and no pod is still owed its grace
    requeue_at: datetime | None


def drain(
    pods: Sequence[Pod], node: Node, intent: Intent, progress: Progress, policy: Policy, now: datetime
) -> Drain:
    began = progress.drain_start or now
    remaining = must_leave(pods, intent.evicts, began, now)
    waiting = [pod for pod in remaining if not pod.deletion]
    karpenter_drains = node.has_taint("karpenter.sh/disrupted") and intent.deletes_claims
    others_first = any(not _is_critical(pod) for pod in remaining)

    # A drain that begins late tries the Eviction API once before it deletes anything.
    may_delete = policy.delete_at_deadline and progress.pods > 0
    actions: list[Evict | Delete] = []
    times = [now + _pause(intent, now - began)] if remaining else []
    # A pod that was refused may be slow to refuse again, so it goes behind the others.
    for pod in sorted(waiting, key=lambda pod: pod.key in progress.blocked):
        last_call = _last_call(pod, intent)
        # Just before that, neither the order nor Karpenter's own drain holds an eviction back.
        last_try = bool(last_call and now >= last_call - POLL)
        ours = (intent.evicts and not karpenter_drains) or (last_try and policy.delete_at_deadline)
        if last_call and now >= last_call and may_delete:
            actions.append(Delete(pod, _grace_seconds(pod)))
        elif ours and (last_try or not (_is_critical(pod) and others_first)):
            actions.append(Evict(pod))
        if last_call and policy.delete_at_deadline:
            times.append(max(last_call if last_try else last_call - POLL, now + EVICTION_DELAY))

    deleted = {*progress.deleted, *(action.target.key for action in actions if isinstance(action, Delete))}
    still_matter = deleted | {pod.key for pod in waiting}
    update = {
        "pods": max(progress.pods, len(remaining)),
        "blocked": {pod: cause for pod, cause in progress.blocked.items() if pod in still_matter},
        "deleted": tuple(sorted(deleted)),
    }
    return Drain(
        began=began,
        remaining=remaining,
        actions=tuple(actions),
        progress=progress.model_copy(update=update),
        out_of_time=_is_out_of_time(remaining, intent, began, policy, now),
        requeue_at=min(times, default=None),
    )


def must_leave(pods: Sequence[Pod], evicts: Evicts, drain_start: datetime, now: datetime) -> tuple[Pod, ...]:
    def stays(pod: Pod) -> bool:
        controller = next((owner.kind for owner in pod.owners if owner.controller), None)
        return (
            controller == "DaemonSet"
            or "kubernetes.io/config.mirror" in pod.annotations
            or pod.phase in ("Succeeded", "Failed")
            or bool(pod.deletion and now > pod.deletion + STUCK)
            # Its replacement could land here again, for ever.
            or (_tolerates_cordon(pod) and pod.created > drain_start)
            or (pod.is_pinned and bool(controller) and pod.created > drain_start + LONGEST_PAUSE)
            or (evicts is Evicts.REPLACEABLE and not controller)
        )

    return tuple(pod for pod in pods if not stays(pod))


def needs_confirming(cached: Sequence[Pod], mark: Mark | None, now: datetime) -> bool:
    """Whether a list from the API server's cache could wrongly show the Node as drained.

    Not once pods have been seen: a cache that shows them gone is newer than the cordon.
    """
    if not (mark and (progress := mark.progress)) or progress.pods or progress.finished:
        return False
    voluntary = all(reason.kind in VOLUNTARY for reason in mark.reasons)
    evicts = Evicts.REPLACEABLE if voluntary else Evicts.EVERYTHING
    return not must_leave(cached, evicts, progress.drain_start or now, now)


def _is_out_of_time(
    remaining: Sequence[Pod], intent: Intent, began: datetime, policy: Policy, now: datetime
) -> bool:
    if not intent.deadline:
        return False
    # A drain that began late still gives each pod its SIGTERM and its grace.
    owed_grace = policy.delete_at_deadline and any(
        not pod.deletion or now < pod.deletion <= now + timedelta(seconds=MOST_GRACE_SECONDS + 1)
        for pod in remaining
    )
    return now >= (max(intent.deadline, began) + LATE_GRACE if owed_grace else intent.deadline)


def _pause(intent: Intent, age: timedelta) -> timedelta:
    """Looks thin out as a drain drags on."""
    return min(max(age / 5, timedelta(seconds=2)), POLL if intent.deadline else LONGEST_PAUSE)


def _last_call(pod: Pod, intent: Intent) -> datetime | None:
    if not intent.deadline:
        return None
    return intent.deadline - timedelta(seconds=_grace_seconds(pod) + MARGIN_SECONDS)


def _grace_seconds(pod: Pod) -> int:
    # Zero would be a forced delete, which does not wait for the pod to stop.
    return min(max(pod.grace_seconds, 1), MOST_GRACE_SECONDS)


def _is_critical(pod: Pod) -> bool:
    return pod.priority_class in ("system-cluster-critical", "system-node-critical")


def _tolerates_cordon(pod: Pod) -> bool:
    return any(
        toleration.effect in ("", "NoSchedule")
        and (toleration.key == "node.kubernetes.io/unschedulable" or not toleration.key)
        for toleration in pod.tolerations
    )
