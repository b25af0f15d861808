"""Replace first. A released pod is one that its ReplicaSet has let go of, so that another starts meanwhile.

It loses the label by which the ReplicaSet selects it. Services and PDBs select by other labels, and still
count it. It has no owner, so nothing but us will remove it: it is always ended or given back.
"""

from datetime import datetime

from nodetender.core.model.actions import GiveBack, Release
from nodetender.core.model.pods import Pod
from nodetender.core.model.workloads import (
    DO_NOT_DISRUPT,
    HASH_LABEL,
    HOLDS_KARPENTER,
    RECORD_ANNOTATION,
    RELEASED_LABEL,
    ReleaseRecord,
    Workload,
    is_released,
    replica_set_key,
)

REPLACE_FIRST = "nodetender.io/replace-first"
ROLLING_OUT = "its Deployment is rolling out"
SMALL = 3  # replicas. A larger Deployment hardly misses one pod.
TOO_LARGE = f"its Deployment has more than {SMALL} replicas"


def why_never_replaced(pod: Pod) -> str | None:
    """What the pod itself shows, before its Deployment is read."""
    if is_released(pod) or not (replica_set_key(pod) and HASH_LABEL in pod.labels):
        return "it is not a Deployment's"
    if pod.says(REPLACE_FIRST) == "false":
        return f"it is annotated {REPLACE_FIRST}: false"
    if pod.mounts_a_claim:
        return "it mounts a PersistentVolumeClaim"
    return None if pod.is_ready and pod.is_active else "it is not Ready"


def why_not_replaced(pod: Pod, workload: Workload, *, is_held: bool) -> str | None:
    """What its Deployment shows. `is_held` says that a PDB refuses the pod's eviction."""
    replica_set, deployment = workload.replica_set, workload.deployment
    if workload.forbidden:
        return "the cluster's RBAC does not allow it; run `nodetender grant`"
    if workload.is_too_large:
        return TOO_LARGE
    if not (replica_set and deployment and pod.controller and pod.controller.uid == replica_set.uid):
        return "it is not a Deployment's"
    if not deployment.allows_an_extra_pod:
        return "its Deployment's strategy allows no extra pod"
    if deployment.replicas > SMALL and not is_replaced_at_any_size(pod, is_held=is_held):
        return TOO_LARGE
    if deployment.is_rolling_out(replica_set) or deployment.deletion or not replica_set.replicas:
        return ROLLING_OUT
    return None


def is_replaced_at_any_size(pod: Pod, *, is_held: bool) -> bool:
    return is_held or pod.says(REPLACE_FIRST) == "true"


def is_orphaned(record: ReleaseRecord, workload: Workload) -> bool:
    """Unreleased, the pod would be gone by now. A rollout ends with the old ReplicaSet at zero."""
    replica_set, deployment = workload.replica_set, workload.deployment
    if not replica_set:
        return not workload.forbidden
    # After `kubectl delete deployment --cascade=orphan`, the ReplicaSet names no owner and lives on.
    loses_its_owner = replica_set.controller and (not deployment or deployment.deletion)
    is_going = bool(replica_set.deletion or loses_its_owner) or not replica_set.replicas
    return is_going or replica_set.uid != record.replica_set_uid


def is_replaced(pod: Pod, workload: Workload) -> bool:
    """Released pods may go, in their order, as far as the others keep as many Ready as there were.

    Each Node's pass reckons this alike, so one replacement never frees two pods.
    """
    if not (workload.replica_set and (released := workload.released)):
        return False
    ready = sum(one.is_ready and one.node_name not in workload.doomed_nodes for one in workload.owned)
    needed = min(workload.replica_set.replicas, max(record.serving for _, record in released))
    spare = max(0, len(released) + ready - needed)
    return any(one.uid == pod.uid for one, _ in released[:spare])


def lacks_a_replacement(workload: Workload) -> bool:
    """Not even a Pending one exists. The ReplicaSet's status is no guide, since it lags."""
    return not workload.replica_set or len(workload.owned) < workload.replica_set.replicas


def release(pod: Pod, workload: Workload, evict_at: datetime, now: datetime, *, karpenter: bool) -> Release:
    """The release and its record are one patch."""
    assert workload.replica_set
    replica_set = workload.replica_set
    ready = sum(one.is_ready for one in workload.owned) + len(workload.released)
    record = ReleaseRecord(
        version=1,
        time=now,
        evict_at=evict_at,
        replica_set=replica_set.name,
        replica_set_uid=replica_set.uid,
        serving=replica_set.replicas if workload.pods is None else max(1, ready),
        # Karpenter evicts every other pod as soon as the NodeClaim is deleted.
        holds_karpenter=karpenter and DO_NOT_DISRUPT not in pod.annotations,
    )
    annotations = {RECORD_ANNOTATION: record.model_dump_json(exclude_defaults=True)}
    annotations |= {DO_NOT_DISRUPT: "true"} if record.holds_karpenter else {}
    labels = {HASH_LABEL: None, RELEASED_LABEL: pod.labels[HASH_LABEL]}
    return Release(pod, {"metadata": {"labels": labels, "annotations": annotations}})


def give_back(pod: Pod) -> GiveBack:
    """The ReplicaSet adopts the pod again, and then ends whichever of its pods is the extra one."""
    # A hash that somebody has put back by hand stays as it is.
    labels = {HASH_LABEL: pod.labels.get(HASH_LABEL, pod.labels[RELEASED_LABEL]), RELEASED_LABEL: None}
    annotations = {RECORD_ANNOTATION: None}
    if HOLDS_KARPENTER in pod.annotations.get(RECORD_ANNOTATION, ""):
        annotations[DO_NOT_DISRUPT] = None
    return GiveBack(pod, {"metadata": {"labels": labels, "annotations": annotations}})
