"""Reads what stands behind a Node's pods: ReplicaSets, Deployments and PDBs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TypeVar

from nodetender.clock import Clock
from nodetender.core import reads
from nodetender.core.model.objects import Node, Object
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget, Selector
from nodetender.core.model.workloads import (
    HASH_LABEL,
    Deployment,
    ReplicaSet,
    Workload,
    is_released,
    replica_set_key,
)
from nodetender.core.steps.release import why_never_replaced
from nodetender.errors import Failure, Refused
from nodetender.kube.api import Api
from nodetender.locate.recent import Recent

T = TypeVar("T", bound=Object)

MAX_AGE = timedelta(seconds=1.5)  # in a storm, many Nodes ask about one Deployment at once


class Workloads:
    def __init__(self, api: Api, now: Clock) -> None:
        self._api, self._recent = api, Recent(MAX_AGE, now)

    def read(
        self,
        key: str,
        here: Sequence[Pod],
        is_held: Callable[[Pod], bool] = lambda pod: True,
        in_storm: bool = False,
    ) -> Workload:
        """`here` are that ReplicaSet's pods on the Node. A forecast cannot know yet which a PDB holds."""
        namespace, _, name = key.partition("/")
        # A storm asks about many of a namespace's ReplicaSets. One list of their sizes spares most reads.
        if in_storm and not reads.owners(self._sizes(namespace).get(name, 0), here, is_held):
            return Workload(is_too_large=True)
        try:
            workload = self._owners(namespace, name, here, is_held)
        except Refused:
            return Workload(forbidden=True)
        if not ((replica_set := workload.replica_set) and reads.siblings(workload, here)):
            return workload
        # Without the hash, one list shows owned and released pods as they were at one moment.
        labels = {label: value for label, value in replica_set.selector.labels.items() if label != HASH_LABEL}
        workload = replace(workload, pods=self._pods(namespace, Selector(labels=labels), cached=True))
        replacements = (pod for pod in workload.owned[: len(workload.released)] if pod.is_ready)
        return replace(
            workload,
            doomed_nodes=frozenset(filter(self._is_leaving, {pod.node_name for pod in replacements})),
        )

    def pdbs(self, namespace: str) -> tuple[PodDisruptionBudget, ...]:
        """None, as far as we know, under RBAC that does not let us see them."""
        try:
            listing = partial(
                self._api.all, PodDisruptionBudget, PodDisruptionBudget, namespace, resourceVersion=0
            )
            return self._recent.get((PodDisruptionBudget, namespace), lambda: tuple(listing()))
        except Refused:
            return ()

    def pods_under_the_pdbs_of(self, pods: Sequence[Pod]) -> tuple[Pod, ...]:
        pdbs = (pdb for namespace in {pod.namespace for pod in pods} for pdb in self.pdbs(namespace))
        covering = [pdb for pdb in pdbs if any(map(pdb.covers, pods))]
        return tuple(
            pod
            for pdb in covering
            for pod in self._pods(pdb.namespace, pdb.selector or Selector(), cached=False)
        )

    def _owners(
        self, namespace: str, name: str, here: Sequence[Pod], is_held: Callable[[Pod], bool]
    ) -> Workload:
        # A pod that is given back to a ReplicaSet which has just been deleted would run for ever.
        get = self._api.get if any(map(is_released, here)) else self._get
        replica_set = get(ReplicaSet, name, namespace)
        if not (replica_set and (owner := replica_set.controller) and owner.kind == "Deployment"):
            return Workload(replica_set)
        if not reads.owners(replica_set.replicas, here, is_held):
            return Workload(replica_set, is_too_large=True)
        deployment = self._get(Deployment, owner.name, namespace)
        return Workload(replica_set, deployment if deployment and deployment.uid == owner.uid else None)

    def _sizes(self, namespace: str) -> dict[str, int]:
        """Without them, each ReplicaSet is read by itself."""
        try:
            return self._recent.get((ReplicaSet, namespace), partial(self._api.replica_counts, namespace))
        except Failure:
            return {}

    def _get(self, kind: type[T], name: str, namespace: str = "") -> T | None:
        return self._recent.get((kind, namespace, name), partial(self._api.get, kind, name, namespace))

    def _pods(self, namespace: str, selector: Selector, *, cached: bool) -> tuple[Pod, ...]:
        query = {"labelSelector": ",".join(f"{label}={value}" for label, value in selector.labels.items())}
        return tuple(
            self._api.all(Pod, Pod, namespace, **query, **({"resourceVersion": "0"} if cached else {}))
        )

    def _is_leaving(self, name: str) -> bool:
        node = self._get(Node, name)
        return not node or node.cordoned or node.is_disrupted_by_karpenter


def by_replica_set(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    found: dict[str, list[Pod]] = {}
    for pod in pods:
        if key := replica_set_key(pod):
            found.setdefault(key, []).append(pod)
    return found


def with_pods(observed: Observed, api: Api, workloads: Workloads) -> Observed:
    """With all that a forecast could need of its Node's pods."""
    pods = (
        tuple(sorted(api.pods_on(observed.node, cached=True), key=lambda pod: pod.key))
        if observed.node
        else ()
    )
    replaceable = by_replica_set(pod for pod in pods if is_released(pod) or not why_never_replaced(pod))
    return replace(
        observed,
        pods=pods,
        workloads={key: workloads.read(key, here) for key, here in replaceable.items()},
        pdbs=tuple(pdb for namespace in {pod.namespace for pod in pods} for pdb in workloads.pdbs(namespace)),
    )
