"""Instances, and their Kubernetes objects at the sizes that real ones have."""

import itertools
import json
from dataclasses import dataclass
from ipaddress import ip_address

from nodetender.core.model.observed import GROUP_TAG
from nodetender_local import builders, events
from nodetender_local.identities import REGION

NODES = "/api/v1/nodes"
CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
MACHINES = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/awsmachines"
POOLS = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/awsmachinepools"
PODS = "/api/v1/namespaces/default/pods"

SCHEMES = ("DNS name", "instance id", "arbitrary and untagged")
GROUP_SIZE = 250

_numbers = itertools.count(10)
_FINALIZERS = ["karpenter.sh/termination"]


@dataclass(frozen=True)
class Host:
    instance: builders.Instance
    tags: dict[str, str]
    node: str | None = None
    claim: str | None = None
    scheme: str | None = None

    @property
    def id(self):
        return self.instance.id

    @property
    def warning(self):
        return json.dumps(events.spot_warning(self.id))

    @property
    def state_change(self):
        return json.dumps(events.state_change(self.id, "running"))

    @property
    def writes(self):
        """Those that answer a warning."""
        claim = [("DELETE", f"{CLAIMS}/{self.claim}")] if self.claim else []
        return [("PATCH", f"{NODES}/{self.node}"), *claim]

    def pods(self, count):
        return [f"app-{self.id}-{number}" for number in range(count)]

    def evictions(self, count):
        return [("POST", f"{PODS}/{name}/eviction") for name in self.pods(count)]


def plain(cluster, scheme=SCHEMES[0], region=REGION):
    number, instance = _instance(region)
    name = dict(zip(SCHEMES, (instance.dns_name, instance.id, f"worker-{number}"), strict=True))[scheme]
    tags = {f"kubernetes.io/cluster/{cluster}": "owned", GROUP_TAG: f"{cluster}-{number // GROUP_SIZE}"}
    return Host(instance, {} if scheme == SCHEMES[2] else tags, name, scheme=scheme)


def karpenters(cluster):
    number, instance = _instance()
    claim = f"default-{number}"
    tags = {f"kubernetes.io/cluster/{cluster}": "owned", "karpenter.sh/nodeclaim": claim}
    return Host(instance, tags, instance.dns_name, claim, "Karpenter's")


def foreign():
    """Somebody else's instance, in the clusters' own VPC."""
    return Host(_instance()[1], {"Name": "build-runner"})


def create(cluster, host):
    if not host.claim:
        return cluster.create(builders.node(host.instance, host.node, realistic=True))
    claim = cluster.create(_claim(host))
    return cluster.create(
        builders.karpenter_node(host.instance, claim, realistic=True, finalizers=_FINALIZERS)
    )


def pod(host, name):
    variables = [{"name": f"SETTING_{number}", "value": f"value-of-setting-{number}"} for number in range(20)]
    container = {
        "name": "main",
        "image": "registry.example/app:1",
        "env": variables,
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
    }
    return builders.pod(host.node, name, labels={"app": "web"}, spec={"containers": [container]})


def _claim(host):
    claim = builders.node_claim(host.instance, host.claim, node_name=host.node, finalizers=_FINALIZERS)
    # The instance types that it could have been, and its conditions, are most of a real claim's size.
    families = [f"{family}{generation}i" for family in "cmr" for generation in range(3, 8)]
    types = [f"{family}.{size}xlarge" for family in families for size in (2, 4, 8, 12, 16, 24, 32, 48)]
    claim["spec"]["requirements"].append(
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": types}
    )
    met = {"status": "True", "message": "", "lastTransitionTime": "2025-01-01T00:00:00Z"}
    stages = ("Launched", "Registered", "Initialized", "Consolidatable", "ConsistentStateFound", "Ready")
    resources = {"cpu": "2", "memory": "8Gi", "pods": "250", "ephemeral-storage": "20Gi"}
    claim["status"] |= {
        "conditions": [met | {"type": stage, "reason": stage} for stage in stages],
        "capacity": resources,
        "allocatable": resources,
        "imageID": builders.IMAGE,
    }
    return claim


def _instance(region=REGION):
    number = next(_numbers)
    return number, builders.Instance(address=str(ip_address("10.64.0.0") + number), zone=f"{region}a")
