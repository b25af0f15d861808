"""The pods' step: verdicts become actions."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Action, DeletePod, Evict, Order, SetCondition
from nodetender.core.model.pods import DELETED_BY_US, DISRUPTION_TARGET, Pod
from nodetender.core.model.workloads import ReleaseRecord, is_released, replica_set_key
from nodetender.core.steps import kube_events, release
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.situation import may_delete
from nodetender.core.steps.verdicts import LONGEST_RELEASE, Do


def pods_step(
    context: PlanContext, drain: Drain, evicting: Order, releasing: Order, deleting: Order
) -> Iterator[Action]:
    situation = drain.situation
    if drain.turn:
        yield drain.turn
    # A pod that was refused may be slow to refuse again, so it goes behind the others.
    for pod, verdict in sorted(drain.verdicts, key=lambda pair: situation.was_refused(pair[0])):
        if verdict.do is Do.EVICT:
            yield Evict(pod, **evicting)
        elif verdict.do is Do.GIVE_BACK:
            eviction = Evict(pod, **evicting) if verdict.evicts_first else None
            yield from filter(None, (eviction, replace(release.give_back(pod), unless=eviction)))
        elif verdict.do is Do.REPLACE and (workload := situation.workload(pod)):
            evict_at = min(situation.stops_waiting(pod, context.now), context.now + LONGEST_RELEASE)
            patch = release.release(
                pod, workload, evict_at, context.now, karpenter=context.observed.is_karpenters
            )
            yield replace(patch, retried_until=situation.retries_until, **releasing)
        elif verdict.do is Do.DELETE:
            turn = (
                (drain.turn,)
                if drain.turn and pod.key in situation.whose_turn and situation.pdbs(pod)
                else ()
            )
            order = Order(needs=(*deleting["needs"], *turn), after=deleting["after"])
            yield from _evict_or_delete(
                context, pod, verdict.why, situation.grace_seconds(pod), order, situation.was_refused(pod)
            )


def strays_step(context: PlanContext) -> Iterator[Action]:
    """Released pods on a Node that is not being drained any more."""
    for pod in context.observed.pods or ():
        if not (is_released(pod) and pod.is_active):
            continue
        record, workload = ReleaseRecord.on(pod), context.observed.workloads.get(replica_set_key(pod) or "")
        is_orphaned = record and workload and release.is_orphaned(record, workload)
        if is_orphaned and may_delete(pod, context.policy):
            yield from _evict_or_delete(
                context, pod, "its owner is gone", max(1, pod.grace_seconds), Order(needs=(), after=()), True
            )
        # Given back a dead pod that still looks Ready, a ReplicaSet would end the replacement instead.
        elif is_orphaned or (context.is_off and context.level):
            yield Evict(pod, best_effort=True)
        else:
            yield release.give_back(pod)


def _evict_or_delete(
    context: PlanContext, pod: Pod, why: str, grace_seconds: int, order: Order, was_refused: bool
) -> Iterator[Action]:
    """An eviction or a delete, whichever the API server accepts. The likelier one is tried first."""
    eviction = None if was_refused else Evict(pod, **order)
    condition = SetCondition(
        pod, _disruption_target(why, context.now), unless=eviction, best_effort=True, **order
    )
    delete = DeletePod(
        pod, grace_seconds, needs=order["needs"], after=(*order["after"], condition), unless=eviction
    )
    yield from filter(None, (eviction, condition, delete))
    yield replace(kube_events.of_pod_deleted(context, pod, why, grace_seconds), needs=(delete,))
    if not eviction:
        yield Evict(pod, unless=delete)


def _disruption_target(why: str, now: datetime) -> dict[str, object]:
    """An evicted pod gets the same, and a Job's `podFailurePolicy` goes by it."""
    condition = {
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": DELETED_BY_US,
        "message": f"nodetender: {why}",
        "lastTransitionTime": now.isoformat(timespec="seconds"),
    }
    return {"status": {"conditions": [condition]}}
