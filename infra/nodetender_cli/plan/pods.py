"""What a forecast needs to know of a Node's pods. A dry run of their evictions would need write rights."""

from nodetender.core.model.objects import Node
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.kube.api import Api


def read_pods(api: Api, node: Node) -> tuple[tuple[Pod, ...], list[PodDisruptionBudget]]:
    pods = tuple(sorted(api.pods_on(node, cached=True), key=lambda pod: pod.key))
    namespaces = {pod.namespace for pod in pods}
    return pods, [pdb for one in namespaces for pdb in api.all(PodDisruptionBudget, PodDisruptionBudget, one)]
