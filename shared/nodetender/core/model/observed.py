"""What one pass found out about an instance."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum

from nodetender.core.model.groups import Group
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import KubeletLease, Lease, Node, NodeClaim
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.values import ROUNDING
from nodetender.core.model.workloads import Workload

CAPA_CLUSTER_TAG = "sigs.k8s.io/cluster-api-provider-aws/cluster/"
GROUP_TAG = "aws:autoscaling:groupName"

_CLUSTER_IN_KEY = ("kubernetes.io/cluster/", CAPA_CLUSTER_TAG)
_CLUSTER_IN_VALUE = (
    "aws:eks:cluster-name",
    "eks:cluster-name",
    "eks:eks-cluster-name",
    "alpha.eksctl.io/cluster-name",
    "KubernetesCluster",
)


def clusters_named_by(tags: Mapping[str, str]) -> set[str]:
    """An instance's tags, or its Auto Scaling group's."""
    return {tags[key] for key in _CLUSTER_IN_VALUE if key in tags} | {
        key.removeprefix(prefix) for key in tags for prefix in _CLUSTER_IN_KEY if key.startswith(prefix)
    }


@dataclass(frozen=True)
class Instance:
    id: str
    state: Kind
    launched: datetime  # EC2 renews this at each start
    hibernates: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    vpc_id: str | None = None
    dns_name: str | None = None
    address: str | None = None
    zone_id: str | None = None

    @property
    def cluster_names(self) -> set[str]:
        return clusters_named_by(self.tags)

    @property
    def node_names(self) -> dict[str, str]:
        """What its Node would be called, by naming scheme."""
        host, _, domain = (self.dns_name or "").partition(".")
        names = {
            "dns": self.dns_name,
            "id": self.id,
            "id and domain": domain and f"{self.id}.{domain}",
            "host": f"ip-{self.address.replace('.', '-')}" if self.address else host,
        }
        return {scheme: name for scheme, name in names.items() if name}


class NoInstance(Enum):
    ABSENT = "EC2 does not list the instance"
    UNKNOWN = "EC2 was not waited for"


@dataclass(frozen=True)
class Observed:
    instance: Instance | NoInstance = NoInstance.UNKNOWN
    node: Node | None = None
    claims: tuple[NodeClaim, ...] = ()
    pods: tuple[Pod, ...] | None = None  # None unless this pass lists them
    # What those pods need. One that could not be read is left out, or None.
    workloads: Mapping[str, Workload] = field(default_factory=dict)  # by ReplicaSet
    unread_workloads: frozenset[str] = frozenset()  # their reads did not fail, but were not back in time
    pdbs: tuple[PodDisruptionBudget, ...] | None = None
    pdb_pods: tuple[Pod, ...] | None = None  # all that are under the PDBs of a hook's held pods
    kubelet_lease: KubeletLease | None = None  # read if a Ready Node's instance is off, and RBAC allows
    lease: Lease = field(default_factory=Lease)
    node_count: int = 0  # counted only for voluntary work
    draining: frozenset[str] = frozenset()  # instances in voluntary work; listed before a slot is taken
    heartbeat_timeouts: Mapping[str, timedelta] = field(default_factory=dict)  # by hook
    scheduled: tuple[Notice, ...] = ()  # the maintenance that EC2 itself lists
    failed_checks: tuple[Notice, ...] | None = None  # None unless EC2 was asked
    block_ends: Mapping[str, datetime] = field(default_factory=dict)  # of Capacity Blocks, as EC2 says now
    shifted_zones: frozenset[str] = frozenset()  # read before a voluntary drain begins, or a cordon is lifted
    group: Group | None = None  # read before the instance is replaced
    ended_hooks: frozenset[Hook] = frozenset()  # Auto Scaling said that these no longer wait
    home_region: str | None = None  # ours, if the cluster's instances are known to live in this account
    hint: Instance | None = None  # an earlier answer, which is no evidence of the state
    scan_due: datetime | None = None  # its objects are not known, and the scan that could tell must wait
    is_unreachable: bool = False  # its cluster did not answer

    @property
    def objects(self) -> tuple[Node | NodeClaim, ...]:
        return (self.node, *self.claims) if self.node else self.claims

    @property
    def last_known(self) -> Instance | None:
        return self.instance if isinstance(self.instance, Instance) else self.hint

    @property
    def restarted(self) -> datetime | None:
        """When the instance was last started, if its Node was there before."""
        instance = self.last_known
        if instance and self.node and instance.launched > self.node.created + ROUNDING:
            return instance.launched
        return None

    @property
    def is_karpenters(self) -> bool:
        # Karpenter's Node can outlive its NodeClaim, and deleting it is still not ours to do.
        node = self.node
        return bool(
            self.claims
            or (node and (node.claim_names or "karpenter.sh/termination" in node.finalizers))
            or (node and node.mark and node.mark.karpenter)
        )
