"""Where a cluster's pods run, in little memory: pods that would fare alike share one description."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from nodetender.core.model.objects import Node, Owner
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.policy import Policy
from nodetender.core.model.workloads import HASH_LABEL, Workload, is_released
from nodetender.core.steps.verdicts import belongs_to_the_node

# The labels and annotations of a pod that a verdict reads begin with one of these.
HEEDED = ("nodetender.io/", "karpenter.sh/", "cluster-autoscaler.kubernetes.io/", "cluster.x-k8s.io/")
# Each names a ReplicaSet by adding the hash that it gives the pods as this label. A Rollout is Argo's.
_OWNERS_OF_REPLICA_SETS = {HASH_LABEL: "Deployment", "rollouts-pod-template-hash": "Rollout"}


@dataclass(frozen=True, eq=False)
class NodeClass:
    """Nodes that are treated alike."""

    example: Node
    policy: Policy


@dataclass(eq=False, slots=True)
class App:
    """What people call a workload: a Deployment, a StatefulSet, a Job, a bare pod and so on."""

    kind: str
    key: str
    pods: int = 0
    ready: int = 0


@dataclass(frozen=True, eq=False, slots=True)
class PodClass:
    """Pods of one controller that are treated alike."""

    app: App
    example: Pod  # of their traits. It may be another controller's.
    namespace: str
    owner: Owner | None
    labels: dict[str, str]
    pdbs: tuple[PodDisruptionBudget, ...]


@dataclass
class Layout:
    nodes: dict[str, NodeClass] = field(default_factory=dict)  # by name: those to reclaim
    left_alone: int = 0
    uncovered: list[str] = field(default_factory=list)
    pods: dict[str, list[PodClass]] = field(default_factory=dict)  # by Node, an entry for each pod
    workloads: dict[str, Workload] = field(default_factory=dict)  # by ReplicaSet


def place(pods: Iterable[Pod], pdbs: Iterable[PodDisruptionBudget]) -> dict[str, list[PodClass]]:
    index = _PdbIndex(pdbs)
    apps: dict[tuple[str, str], App] = {}
    examples: dict[Hashable, Pod] = {}
    classes: dict[Hashable, PodClass] = {}
    placed = defaultdict(list)
    for pod in pods:
        if pod.deletion or is_released(pod) or belongs_to_the_node(pod):
            continue
        name, owner, is_ready = _app_of(pod), pod.controller, pod.is_ready
        app = apps.get(name) or apps.setdefault(name, App(*name))
        app.pods += 1
        app.ready += is_ready
        traits, covering = (is_ready, *_traits(pod)), index.covering(pod)
        key = app, owner and owner.name, traits, tuple(pdb.name for pdb in covering)
        if key not in classes:
            example = examples.setdefault(traits, pod)
            classes[key] = PodClass(app, example, pod.namespace, owner, pod.labels, covering)
        placed[pod.node_name].append(classes[key])
    return placed


def _app_of(pod: Pod) -> tuple[str, str]:
    if not (owner := pod.controller):
        return "Pod", pod.key
    for label, kind in _OWNERS_OF_REPLICA_SETS.items():
        if owner.kind == "ReplicaSet" and owner.name.endswith(ending := f"-{pod.labels.get(label)}"):
            return kind, f"{pod.namespace}/{owner.name.removesuffix(ending)}"
    return owner.kind, f"{pod.namespace}/{owner.name}"


def _traits(pod: Pod) -> tuple[Hashable, ...]:
    """With its readiness, all that is read of a pod that was there before the warning."""
    owner = pod.controller
    return (
        owner and owner.kind,
        pod.phase,
        pod.restart_policy,
        pod.grace_seconds,
        pod.priority,
        pod.mounts_a_claim,
        HASH_LABEL in pod.labels,
        tuple(item for item in pod.labels.items() if item[0].startswith(HEEDED)),
        tuple(item for item in pod.annotations.items() if item[0].startswith(HEEDED)),
    )


class _PdbIndex:
    """A namespace can have a thousand PDBs, so each is filed under one label that its pods must have."""

    def __init__(self, pdbs: Iterable[PodDisruptionBudget]) -> None:
        self._filed: dict[str, dict[tuple[str, str] | None, list[PodDisruptionBudget]]] = defaultdict(dict)
        for pdb in pdbs:
            filed = self._filed[pdb.namespace]
            labels = pdb.selector.labels.items() if pdb.selector else ()
            rarest = min(labels, key=lambda label: len(filed.get(label, ())), default=None)
            filed.setdefault(rarest, []).append(pdb)

    def covering(self, pod: Pod) -> tuple[PodDisruptionBudget, ...]:
        if not (filed := self._filed.get(pod.namespace)):
            return ()
        near = (pdb for label in (None, *pod.labels.items()) for pdb in filed.get(label, ()))
        return tuple(pdb for pdb in near if pdb.covers(pod))
