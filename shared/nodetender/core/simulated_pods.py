"""The simulator's pods: the Eviction API's rules, a kubelet that stops them, and their ReplicaSets.

It supposes that there is room for every replacement, and that nobody else does anything.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, TypeVar, cast

from nodetender.core.model.actions import DeletePod, Evict, GiveBack, PodWrite, Release
from nodetender.core.model.objects import Condition, Object, Owner
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.workloads import Workload, is_released, replica_set_key

T = TypeVar("T", bound=Object)

_LONGEST_STOP_SECONDS = 86400  # Kubernetes takes a grace that no date can hold
_READY = (Condition(type="Ready", status="True"),)


class SimulatedPods:
    def __init__(
        self, pods: Iterable[Pod], workloads: Mapping[str, Workload], pdbs: Iterable[PodDisruptionBudget]
    ) -> None:
        self.here = {pod.key: pod for pod in pods}
        self.workloads, self.pdbs = dict(workloads), list(pdbs)
        self.elsewhere = {key: self._siblings(key, workload) for key, workload in workloads.items()}
        self._stops: dict[str, datetime] = {}
        self._starts: dict[str, tuple[datetime, str]] = {}  # by a replacement's UID, with its ReplicaSet
        self._spare: Counter[str] = Counter()  # by PDB: disruptions that it allows beyond its first figure
        self._recovers: list[tuple[datetime, str]] = []  # when an evicted pod's PDB allows another

    def time_to_stop(self, pod: Pod, grace_seconds: int) -> timedelta:
        """A StatefulSet replaces a pod only once it is gone, so its PDB is short for the whole grace."""
        is_stateful = pod.controller and pod.controller.kind == "StatefulSet"
        return timedelta(seconds=max(1, min(grace_seconds, _LONGEST_STOP_SECONDS)) if is_stateful else 1)

    def time_to_start(self, pod: Pod) -> timedelta:
        return timedelta(seconds=1)

    @property
    def next_change(self) -> datetime | None:
        times = (*self._stops.values(), *(time for time, _ in (*self._starts.values(), *self._recovers)))
        return min(times, default=None)

    def let_stop(self, now: datetime) -> None:
        """The pods that were told before the simulation began stop within their grace."""
        for pod in self.here.values():
            if pod.deletion and pod.deletion >= now:
                self._stops[pod.key] = pod.deletion
                short = (pdb for pdb in self._covering(pod) if pod.controller and pdb.healthy < pdb.expected)
                self._recovers += [(pod.deletion, pdb.key) for pdb in short]

    def shown_in(self, observed: Observed) -> Observed:
        pods = tuple(self.here.values())
        workloads = {
            key: replace(one, pods=(*self.elsewhere[key], *pods)) for key, one in self.workloads.items()
        }
        return replace(observed, pods=pods, workloads=workloads, pdbs=tuple(self.pdbs), pdb_pods=pods)

    def refusal(self, pod: Pod) -> str | None:
        covering = self._covering(pod)
        if len(covering) > 1:
            return f"overlapping PodDisruptionBudgets {', '.join(pdb.name for pdb in covering)}"
        held_by = (pdb for pdb in covering if pdb.counts(pod) and pdb.allowed + self._spare[pdb.key] < 1)
        return next((f"PodDisruptionBudget {pdb.name}" for pdb in held_by), None)

    def pass_time(self, now: datetime) -> None:
        for key in [key for key, time in self._stops.items() if time <= now]:
            del self.here[key], self._stops[key]
        self._spare.update(pdb for time, pdb in self._recovers if time <= now)
        self._recovers = [one for one in self._recovers if one[0] > now]
        for uid, (time, key) in list(self._starts.items()):
            if time <= now:
                del self._starts[uid]
                self.elsewhere[key] = [
                    self._started(pod) if pod.uid == uid else pod for pod in self.elsewhere[key]
                ]

    def take_effect(self, write: PodWrite, now: datetime) -> None:
        pod = self.here[write.pod.key]
        if isinstance(write, Evict | DeletePod) and not pod.deletion:
            self._stop(pod, write.grace_seconds if isinstance(write, DeletePod) else pod.grace_seconds, now)
        elif isinstance(write, Release):
            self.here[pod.key] = patched(pod, write.body).model_copy(update={"owners": ()})
            self._replace(pod, now)
        elif isinstance(write, GiveBack):
            self._adopt(pod, patched(pod, write.body))

    def _stop(self, pod: Pod, grace_seconds: int, now: datetime) -> None:
        self.here[pod.key] = pod.model_copy(update={"deletion": now + timedelta(seconds=grace_seconds)})
        self._stops[pod.key] = stopped = now + self.time_to_stop(pod, grace_seconds)
        for pdb in filter(lambda pdb: pdb.counts(pod), self._covering(pod)):
            self._spare[pdb.key] -= 1
            self._recovers += [(stopped, pdb.key)] if pod.controller else []

    def _replace(self, pod: Pod, now: datetime) -> None:
        key, uid = str(replica_set_key(pod)), f"{pod.uid}-at-{now}"
        update = {"uid": uid, "name": f"{pod.name}-next", "node_name": "", "created": now, "conditions": ()}
        self.elsewhere[key].append(pod.model_copy(update=update))
        self._starts[uid] = now + self.time_to_start(pod), key

    def _started(self, pod: Pod) -> Pod:
        self._spare.update(pdb.key for pdb in self._covering(pod))
        return pod.model_copy(update={"conditions": _READY})

    def _adopt(self, released: Pod, pod: Pod) -> None:
        key = replica_set_key(released) or ""
        if replica_set := key in self.workloads and self.workloads[key].replica_set:
            owner = Owner(kind="ReplicaSet", name=replica_set.name, uid=replica_set.uid, controller=True)
            pod = pod.model_copy(update={"owners": (owner,)})
            self.elsewhere[key] = [
                one for one in self.elsewhere[key] if not one.uid.startswith(f"{pod.uid}-at-")
            ]
        self.here[pod.key] = pod

    def _covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        return [pdb for pdb in self.pdbs if pod.phase != "Pending" and pdb.covers(pod)]

    def _siblings(self, key: str, workload: Workload) -> list[Pod]:
        """Those on other Nodes. They are listed only where some are not Ready, or released."""
        if workload.pods is not None:
            return [pod for pod in workload.pods if pod.key not in self.here]
        local = [pod for pod in self.here.values() if replica_set_key(pod) == key and not is_released(pod)]
        others = range(len(local), workload.replica_set.replicas) if workload.replica_set and local else ()
        return [
            local[0].model_copy(update={"uid": f"{key}-{n}", "node_name": "", "conditions": _READY})
            for n in others
        ]


def patched(target: T, body: dict[str, Any]) -> T:
    """A JSON merge patch, for the fields that we write."""
    # A new model, not a copy, which would keep what was cached of the old annotations.
    fields = {name: getattr(target, name) for name in type(target).model_fields}
    for key in ("labels", "annotations"):
        merged = fields[key] | body.get("metadata", {}).get(key, {})
        fields[key] = {name: value for name, value in merged.items() if value is not None}
    spec = body.get("spec", {})
    if "unschedulable" in spec:
        fields["cordoned"] = bool(spec["unschedulable"])
    if "taints" in spec:
        fields["taints"] = tuple(spec["taints"] or ())
    return cast(T, target.model_construct(**fields))
