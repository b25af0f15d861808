"""What the sweep keeps of one cluster: every name, but whole objects only where something may be wrong."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime

from nodetender.core.evidence.power import SILENCE
from nodetender.core.model.kinds import Kind
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import AWSMachine, Lease, Node, NodeClaim, current_node
from nodetender.core.steps.cluster_api import STATE_LABEL
from nodetender.locate.fleet import LiveCluster


@dataclass
class Inventory:
    cluster: LiveCluster
    lease: Lease
    node_count: int = 0
    ready: dict[str, str] = field(default_factory=dict)  # instance id -> Node name
    troubled: dict[str, list[Node]] = field(default_factory=dict)  # not Ready, or marked
    claims: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    machines: list[AWSMachine] = field(default_factory=list)
    nameless: list[str] = field(default_factory=list)  # long not Ready, with no provider ID

    @property
    def instance_ids(self) -> set[str]:
        machines = {machine.instance_id for machine in self.machines if machine.instance_id}
        return {*self.ready, *self.troubled, *self.claims, *machines}

    @property
    def troubled_nodes(self) -> list[Node]:
        return [node for nodes in self.troubled.values() for node in nodes]

    def has(self, instance_id: str) -> bool:
        return instance_id in self.ready or instance_id in self.troubled or instance_id in self.claims

    def suspect_ids(self) -> set[str]:
        return {*self.troubled, *(self.claims.keys() - self.ready.keys()), *self.lease.slots}

    def suspect_machines(self, ready_anywhere: set[str]) -> list[AWSMachine]:
        """A Ready Node shows that its instance runs, so a machine that says the same needs no look-up."""
        return [
            machine
            for machine in self.machines
            if machine.labels.get(STATE_LABEL) != Kind.TERMINATED
            and (
                machine.instance_id not in ready_anywhere
                or machine.labels.get(STATE_LABEL, Kind.RUNNING) != Kind.RUNNING
            )
        ]

    def objects_of(self, instance_id: str) -> tuple[Node | None, tuple[NodeClaim, ...]]:
        api = self.cluster.api
        node = current_node(self.troubled.get(instance_id, ()))
        if (not node or node.not_ready_since) and instance_id in self.ready:
            node = api.get(Node, self.ready[instance_id])
        claims = (api.get(NodeClaim, name) for name in self.claims.get(instance_id, ()))
        return (
            node if node and node.instance_id == instance_id else None,
            tuple(claim for claim in claims if claim and claim.instance_id == instance_id),
        )


def take_inventory(
    cluster: LiveCluster, now: datetime, see: Callable[[Node], None] = lambda node: None
) -> Inventory:
    """`see` is shown each Node, of which most are not kept."""
    inventory = Inventory(cluster, cluster.lease(fresh=True))
    with ThreadPoolExecutor(1) as beside:
        others = beside.submit(_list_claims_and_machines, inventory)
        _list_nodes(inventory, now, see)
        others.result()
    return inventory


def _list_nodes(inventory: Inventory, now: datetime, see: Callable[[Node], None]) -> None:
    for node in inventory.cluster.api.all(Node, Node):
        see(node)
        inventory.node_count += 1
        silent_since = node.not_ready_since
        if not (instance_id := node.instance_id):
            if not node.provider_id and silent_since and now - silent_since >= SILENCE:
                inventory.nameless.append(node.name)
            continue
        if not silent_since:
            inventory.ready[instance_id] = node.name
        if silent_since or ANNOTATION in node.annotations:
            inventory.troubled.setdefault(instance_id, []).append(node)


def _list_claims_and_machines(inventory: Inventory) -> None:
    api = inventory.cluster.api
    for claim in api.hosted(NodeClaim):
        if instance_id := claim.instance_id:
            inventory.claims[instance_id].append(claim.name)
    inventory.machines = [
        one for one in api.all(AWSMachine, AWSMachine) if one.instance_id and not one.deletion
    ]
