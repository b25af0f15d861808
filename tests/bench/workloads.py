"""Deployments, ReplicaSets and pods as their controllers would leave them, for a site that has none."""

import math
import uuid
from typing import NamedTuple

from nodetender_local import builders

PODS = "/api/v1/namespaces/default/pods"
REPLICAS = 10  # too many to be replaced first

_HASH = {"pod-template-hash": "5d8f7c9b64"}
_REVISION = {"deployment.kubernetes.io/revision": "1"}
_CONTAINER = {
    "name": "main",
    "image": "registry.example/app:1",
    "env": [{"name": f"SETTING_{number}", "value": f"value-of-setting-{number}"} for number in range(20)],
    "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
    "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
}


class Pod(NamedTuple):
    name: str
    uid: str
    app: str

    @property
    def eviction(self):
        return "POST", f"{PODS}/{self.name}/eviction"


def add(cluster, store, counts, team):
    """Takes how many pods each host gets, and gives its pods. They exist from the next `store.restore`.

    `team` is one letter, which sets these Deployments apart from those of another call.
    No two pods of a Node are of one Deployment, and neighbouring Nodes share none if there are enough.
    """
    groups, most = math.ceil(len(counts) / REPLICAS), max(counts.values())
    pods = {}
    for at, (host, count) in enumerate(counts.items()):
        apps = [f"app-{team}{at % groups * most + slot:04}" for slot in range(count)]
        pods[host] = [Pod(f"{app}-{host.id}", _uid(), app) for app in apps]

    first = next(iter(counts))
    deployment, replica_set, pod = _originals(cluster, first)
    owners = {
        app: {"app-xxxxx": app, _uid_of(deployment): _uid(), _uid_of(replica_set): _uid()}
        for app in {one.app for some in pods.values() for one in some}
    }
    store.copy(deployment, owners.values())
    store.copy(replica_set, owners.values())
    store.copy(
        pod,
        (
            owners[one.app] | {_uid_of(pod): one.uid, first.id: host.id, first.node: host.node}
            for host, some in pods.items()
            for one in some
        ),
    )
    return pods


def _originals(cluster, host):
    app = "app-xxxxx"
    counts = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), REPLICAS)
    status = counts | {"observedGeneration": 1}
    wanted = builders.deployment(app, REPLICAS, containers=[_CONTAINER])
    wanted["metadata"]["annotations"] = _REVISION
    deployment = cluster.create(wanted | {"status": status | {"updatedReplicas": REPLICAS}})

    labels = {"app": app} | _HASH
    sizes = {"desired-replicas": REPLICAS, "max-replicas": math.ceil(REPLICAS * 1.25)}
    annotations = _REVISION | {f"deployment.kubernetes.io/{key}": str(n) for key, n in sizes.items()}
    metadata = {"labels": labels, "annotations": annotations, "ownerReferences": builders.owner(deployment)}
    name = f"{app}-{_HASH['pod-template-hash']}"
    head = builders.manifest("apps/v1", "ReplicaSet", name, namespace="default", **metadata)
    template = {"metadata": {"labels": labels}, "spec": {"containers": [_CONTAINER]}}
    spec = {"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": template}
    replica_set = cluster.create(head | {"spec": spec, "status": status})

    metadata = {"labels": labels, "ownerReferences": builders.owner(replica_set)}
    pod = builders.pod(host.node, f"{app}-{host.id}", spec=template["spec"], **metadata)
    return deployment, replica_set, cluster.create(pod)


def _uid():
    return str(uuid.uuid4())


def _uid_of(created):
    return created["metadata"]["uid"]
