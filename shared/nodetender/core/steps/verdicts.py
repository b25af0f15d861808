"""Each pod gets one verdict, from the first of an ordered list of named filters that has one for it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from nodetender.core.model.intent import Evicts, Intent
from nodetender.core.model.pods import Pod
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import LONGEST_PAUSE, POLL

MOST_GRACE_SECONDS = 30
MARGIN_SECONDS = 5  # for the delete to reach the kubelet
STUCK = timedelta(minutes=1)  # past its grace period, a terminating pod is not worth waiting for


class Do(StrEnum):
    STAY = "stay"  # the drain ends without it
    WAIT = "wait"
    EVICT = "evict"
    DELETE = "delete"


@dataclass(frozen=True)
class Verdict:
    do: Do
    why: str


@dataclass(frozen=True)
class Situation:
    intent: Intent
    policy: Policy
    now: datetime
    began: datetime
    karpenter_drains: bool = False
    ordinary_pods_remain: bool = False
    has_tried_eviction: bool = False

    def last_call(self, pod: Pod) -> datetime | None:
        deadline = self.intent.deadline
        return deadline and deadline - timedelta(seconds=grace_seconds(pod) + MARGIN_SECONDS)

    def is_last_try(self, pod: Pod) -> bool:
        last_call = self.last_call(pod)
        return bool(last_call and self.now >= last_call - POLL)


def verdict(pod: Pod, situation: Situation) -> Verdict:
    found = (one(pod, situation) for one in _FILTERS)
    return next(filter(None, found), Verdict(Do.EVICT, "it must leave"))


def grace_seconds(pod: Pod) -> int:
    # Zero would be a forced delete, which does not wait for the pod to stop.
    return min(max(pod.grace_seconds, 1), MOST_GRACE_SECONDS)


def goes_last(pod: Pod) -> bool:
    return pod.priority_class in ("system-cluster-critical", "system-node-critical")


def _belongs_to_the_node(pod: Pod, situation: Situation) -> Verdict | None:
    if pod.controller and pod.controller.kind == "DaemonSet":
        return Verdict(Do.STAY, "it is a DaemonSet's")
    return (
        Verdict(Do.STAY, "it is a mirror pod") if "kubernetes.io/config.mirror" in pod.annotations else None
    )


def _finished(pod: Pod, situation: Situation) -> Verdict | None:
    return Verdict(Do.STAY, "it has finished") if pod.phase in ("Succeeded", "Failed") else None


def _late_arrival(pod: Pod, situation: Situation) -> Verdict | None:
    """Its replacement could land here again, for ever."""
    is_pinned = pod.is_pinned and pod.controller and pod.created > situation.began + LONGEST_PAUSE
    if is_pinned or (pod.tolerates_cordon and pod.created > situation.began):
        return Verdict(Do.STAY, "it came despite the cordon")
    return None


def _bare(pod: Pod, situation: Situation) -> Verdict | None:
    if situation.intent.evicts is Evicts.REPLACEABLE and not pod.controller:
        return Verdict(Do.STAY, "nothing would replace it, and the instance will live on")
    return None


def _terminating(pod: Pod, situation: Situation) -> Verdict | None:
    if pod.deletion and situation.now > pod.deletion + STUCK:
        return Verdict(Do.STAY, "it is stuck terminating")
    return Verdict(Do.WAIT, "it is stopping") if pod.deletion else None


def _last_call(pod: Pod, situation: Situation) -> Verdict | None:
    last_call = situation.last_call(pod)
    if not (last_call and situation.policy.delete_at_deadline):
        return None
    # A drain that begins late tries the Eviction API once before it deletes anything.
    if situation.now >= last_call and situation.has_tried_eviction:
        return Verdict(Do.DELETE, "the instance is about to die")
    return Verdict(Do.EVICT, "the instance is about to die") if situation.is_last_try(pod) else None


def _left_to_karpenter(pod: Pod, situation: Situation) -> Verdict | None:
    if situation.karpenter_drains or not situation.intent.evicts:
        return Verdict(Do.WAIT, "Karpenter drains the Node")
    return None


def _goes_last(pod: Pod, situation: Situation) -> Verdict | None:
    if goes_last(pod) and situation.ordinary_pods_remain and not situation.is_last_try(pod):
        return Verdict(Do.WAIT, "critical pods go last")
    return None


_FILTERS: tuple[Callable[[Pod, Situation], Verdict | None], ...] = (
    _belongs_to_the_node,
    _finished,
    _late_arrival,
    _bare,
    _terminating,
    _last_call,
    _left_to_karpenter,
    _goes_last,
)
