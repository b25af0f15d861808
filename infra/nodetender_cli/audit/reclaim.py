"""Gives each Node a Spot warning in the simulator.

A simulation takes milliseconds, and a large cluster has tens of thousands of pods but few kinds of them. So
pods that can affect each other, through a PDB or a controller, are simulated together, once for each case.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from nodetender.core.forecast import Fate, forecast
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import NOTICE_PERIOD, Notice
from nodetender.core.model.objects import Node
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.pods import Pod
from nodetender.core.model.policy import Policy
from nodetender.core.model.workloads import Workload
from nodetender_cli.audit.layout import App, Layout, NodeClass, PodClass


@dataclass(frozen=True, slots=True)
class Reclaimed:
    """One pod. Its fate may be that of a pod like it, so the names in that mean nothing."""

    pod: PodClass
    fate: Fate
    workload: Workload | None
    policy: Policy


Reclaim = tuple[str, dict[App, list[Reclaimed]]]  # a Node's name, and its pods


def reclaim_each(layout: Layout, now: datetime) -> Iterator[Reclaim]:
    simulated: dict[Hashable, list[Fate]] = {}
    numbers: dict[Hashable, int] = {}

    @cache
    def describe(pod: PodClass) -> tuple[int, Workload | None]:
        workload = layout.workloads.get(_replica_set(pod))
        return numbers.setdefault(_circumstances(pod, workload), len(numbers)), workload

    for name, node in layout.nodes.items():
        by_app = defaultdict(list)
        for pods in _groups(layout.pods.get(name, ())):
            case = node, tuple((describe(pod)[0], pods.index(pod)) for pod in pods)
            if case not in simulated:
                simulated[case] = _simulate(node, pods, layout, now)
            for pod, fate in zip(pods, simulated[case], strict=True):
                by_app[pod.app].append(Reclaimed(pod, fate, describe(pod)[1], node.policy))
        yield name, by_app


def _groups(pods: Sequence[PodClass]) -> list[list[PodClass]]:
    groups: dict[Hashable, list[PodClass]] = defaultdict(list)
    for pod in pods:
        groups[pod.pdbs[0].key if pod.pdbs else pod.app].append(pod)
    return list(groups.values())


def _replica_set(pod: PodClass) -> str:
    return f"{pod.namespace}/{pod.owner.name}" if pod.owner and pod.owner.kind == "ReplicaSet" else ""


def _circumstances(pod: PodClass, workload: Workload | None) -> Hashable:
    """All that its fate depends on, with no name in it."""
    pdbs = tuple((pdb.allowed, pdb.healthy, pdb.desired, pdb.unhealthy_policy) for pdb in pod.pdbs)
    if not (workload and (replica_set := workload.replica_set) and (deployment := workload.deployment)):
        return id(pod.example), pdbs
    return (
        id(pod.example),
        pdbs,
        (replica_set.replicas, replica_set.cannot_create_pods),
        (deployment.replicas, deployment.allows_an_extra_pod, deployment.is_rolling_out(replica_set)),
        bool(deployment.deletion),
    )


def _simulate(
    node_class: NodeClass, classes: Sequence[PodClass], layout: Layout, now: datetime
) -> list[Fate]:
    node = _at_rest(node_class.example)
    assert node.instance_id
    pods = tuple(_a_pod(one, f"pod-{number}", node.name) for number, one in enumerate(classes))
    observed = Observed(
        instance=Instance(node.instance_id, Kind.RUNNING, node.created),
        node=node,
        pods=pods,
        pdbs=tuple({pdb.key: pdb for one in classes for pdb in one.pdbs}.values()),
        workloads={
            key: layout.workloads[key] for key in map(_replica_set, classes) if key in layout.workloads
        },
    )
    warning = Notice(kind=Kind.SPOT, time=now, deadline=now + NOTICE_PERIOD)
    return forecast(node.instance_id, [warning], observed, node_class.policy, now).fates


def _at_rest(node: Node) -> Node:
    """Whatever is happening to this Node now is not happening to the others of its class."""
    fields = {name: getattr(node, name) for name in Node.model_fields}
    return Node(**fields | {"annotations": {}, "taints": (), "cordoned": False, "deletion": None})


def _a_pod(one: PodClass, name: str, node_name: str) -> Pod:
    identity = {"name": name, "uid": name, "namespace": one.namespace, "node_name": node_name}
    return one.example.model_copy(
        update=identity | {"labels": one.labels, "owners": (one.owner,) if one.owner else ()}
    )
