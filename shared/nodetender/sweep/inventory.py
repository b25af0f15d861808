"""What the sweep keeps of one cluster: every name, but whole objects only where something may be wrong."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from nodetender.core.model.kinds import Kind
from nodetender.core.model.objects import AWSMachine, Lease, Node, NodeClaim, current_node
from nodetender.core.steps.cluster_api import STATE_LABEL
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster

T = TypeVar("T", Node, NodeClaim)
Objects = tuple[Node | None, tuple[NodeClaim, ...]]

MOST_READ_SINGLY = 40  # for more objects, it is quicker to list their kind again


@dataclass
class Inventory:
    cluster: LiveCluster
    lease: Lease = field(default_factory=Lease)
    node_count: int = 0
    ready: dict[str, str] = field(default_factory=dict)  # instance id -> Node name
    troubled: dict[str, list[Node]] = field(default_factory=dict)  # not Ready, or marked
    claims: dict[str, list[str]] = field(default_factory=dict)
    machines: list[AWSMachine] = field(default_factory=list)
    released_on: set[str] = field(default_factory=set)  # the Nodes that run a released pod
    nameless: list[str] = field(default_factory=list)  # long not Ready, with no provider ID
    unread: dict[type, Failure] = field(default_factory=dict)  # the kinds that were not listed to the end

    @property
    def instance_ids(self) -> set[str]:
        machines = {machine.instance_id for machine in self.machines if machine.instance_id}
        return {*self.ready, *self.troubled, *self.claims, *machines}

    @property
    def troubled_nodes(self) -> list[Node]:
        return [node for nodes in self.troubled.values() for node in nodes]

    @property
    def stuck(self) -> dict[str, dict[str, str]]:
        """The pods that block each drain which is stuck, by Node."""
        drains = {node.name: node.mark.progress for node in self.troubled_nodes if node.mark}
        return {name: progress.blocked for name, progress in drains.items() if progress and progress.stuck}

    def has(self, instance_id: str) -> bool:
        return instance_id in self.ready or instance_id in self.troubled or instance_id in self.claims

    def suspect_ids(self) -> set[str]:
        with_released_pods = (id for id, name in self.ready.items() if name in self.released_on)
        nodeless = self.claims.keys() - self.ready.keys()
        return {*self.troubled, *nodeless, *self.lease.slots, *with_released_pods}

    def can_judge(self, instance_id: str) -> bool:
        """After a list that broke off, a Node that was not seen may still be there."""
        return Node not in self.unread or instance_id in self.ready or instance_id in self.troubled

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

    def objects_of(self, instance_ids: Collection[str]) -> dict[str, Objects]:
        """Reads those that were not kept whole."""
        kept = {id: current_node(self.troubled.get(id, ())) for id in instance_ids}
        to_read = {id for id, node in kept.items() if id in self.ready and (not node or node.not_ready_since)}
        nodes = self._read(Node, {self.ready[id] for id in to_read})
        claims = self._read(NodeClaim, {name for id in instance_ids for name in self.claims.get(id, ())})
        return {
            id: (current_node(nodes.get(id, ())) if id in to_read else node, tuple(claims.get(id, ())))
            for id, node in kept.items()
        }

    def _read(self, kind: type[T], names: set[str]) -> dict[str | None, list[T]]:
        """By the instance that each one names now."""
        api, by_instance = self.cluster.api, defaultdict(list)
        found: Iterable[T]
        if len(names) > MOST_READ_SINGLY:
            found = (one for one in api.all(kind, kind) if one.name in names)
        else:
            with ThreadPoolExecutor(8) as threads:
                found = list(filter(None, threads.map(partial(api.get, kind), sorted(names))))
        for one in found:
            by_instance[one.instance_id].append(one)
        return by_instance
