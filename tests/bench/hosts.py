"""Instances, and their Nodes and NodeClaims at the sizes that real ones have."""

import itertools
from dataclasses import dataclass
from datetime import UTC, datetime

from nodetender_local import builders

NODES = "/api/v1/nodes"
CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"
MACHINES = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/awsmachines"
POOLS = "/apis/infrastructure.cluster.x-k8s.io/v1beta2/awsmachinepools"

_LONG_AGO = datetime(2025, 1, 1, tzinfo=UTC)
_FINALIZERS = ["karpenter.sh/termination"]
# All of one length, and so are the Nodes' names, which `Store.copy` needs.
_addresses = ("10.{}.{}.{}".format(*octets) for octets in itertools.product(range(100, 250), repeat=3))


@dataclass(frozen=True)
class Host:
    instance: builders.Instance
    node: str
    claim: str | None = None

    @property
    def id(self):
        return self.instance.id

    @property
    def cordon(self):
        return "PATCH", f"{NODES}/{self.node}"

    @property
    def claim_delete(self):
        return "DELETE", f"{CLAIMS}/{self.claim}"


def launch(ec2, cluster, *, karpenter=False):
    address = next(_addresses)
    claim = f"default-{address.replace('.', '')}" if karpenter else None
    tags = {"karpenter.sh/nodeclaim": claim} if claim else {}
    instance = ec2.launch(cluster, tags=tags, address=address, spot=True, launched=_LONG_AGO)
    return Host(instance, instance.dns_name, claim)


def create(cluster, host):
    if not host.claim:
        return cluster.create(builders.node(host.instance, host.node, realistic=True))
    claim = cluster.create(_claim(host))
    return cluster.create(
        builders.karpenter_node(host.instance, claim, realistic=True, finalizers=_FINALIZERS)
    )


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
