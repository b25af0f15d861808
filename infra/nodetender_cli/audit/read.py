"""The five lists that an audit needs, side by side."""

from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor

from nodetender.core.model.objects import Node
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.workloads import Deployment, ReplicaSet, Workload
from nodetender.core.rules import left_alone
from nodetender.kube.api import Api
from nodetender.locate.fleet import LiveCluster
from nodetender.settings import Cluster, Settings
from nodetender_cli.audit.layout import Layout, NodeClass, place
from nodetender_cli.terminal import Progress


def read_cluster(
    settings: Settings, cluster: LiveCluster, selector: str | None, progress: Progress
) -> Layout:
    api, layout = cluster.api, Layout()
    nodes = progress.counting("Nodes", api.all(Node, Node, labelSelector=selector or ""))
    with ThreadPoolExecutor(2) as beside:
        classified = beside.submit(_classify, nodes, settings, cluster.config, layout)
        workloads = beside.submit(_workloads, api)
        # All pods, whatever the selector: those on other Nodes keep a workload serving.
        pods = api.all(Pod, Pod, fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
        layout.pods = place(
            progress.counting("pods", pods), api.all(PodDisruptionBudget, PodDisruptionBudget)
        )
        layout.workloads = workloads.result()
        classified.result()
    return layout


def _classify(nodes: Iterable[Node], settings: Settings, cluster: Cluster, layout: Layout) -> None:
    classes: dict[Hashable, NodeClass] = {}
    for node in nodes:
        observed, policy = Observed(node=node), settings.policy_for(cluster, node.labels)
        if left_alone(observed, policy):
            layout.left_alone += 1
        elif not node.instance_id:
            layout.uncovered.append(node.name)
        else:
            key = policy, observed.is_karpenters, node.is_control_plane
            layout.nodes[node.name] = classes.get(key) or classes.setdefault(key, NodeClass(node, policy))


def _workloads(api: Api) -> dict[str, Workload]:
    deployments = {one.uid: one for one in api.all(Deployment, Deployment)}
    return {
        one.key: Workload(
            one, next((deployments.get(owner.uid) for owner in one.owners if owner.controller), None)
        )
        for one in api.all(ReplicaSet, ReplicaSet)
        if one.replicas  # most are empty, and kept only for a rollback
    }
