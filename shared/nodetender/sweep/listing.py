"""Fills one cluster's inventory. Each list fails alone, and a slow one can be cut short."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from nodetender.core.evidence.power import SILENCE
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import AWSMachine, Node, NodeClaim
from nodetender.core.model.pods import Pod
from nodetender.core.model.workloads import RELEASED_LABEL
from nodetender.errors import Failure, Refused
from nodetender.locate.fleet import LiveCluster
from nodetender.sweep.inventory import Inventory


def take_inventory(cluster: LiveCluster, now: datetime) -> Inventory:
    """A whole one, or a Failure."""
    listing = Listing(cluster, now)
    listing.run()
    inventory = listing.so_far()
    for failure in inventory.unread.values():
        raise failure
    return inventory


class Listing:
    def __init__(
        self, cluster: LiveCluster, now: datetime, see: Callable[[Node], None] = lambda node: None
    ) -> None:
        """`see` is shown each Node, of which most are not kept."""
        self._api, self._now, self._see = cluster.api, now, see
        self._lists: dict[type, Callable[[], None]] = {
            Node: self._list_nodes,
            NodeClaim: self._list_claims,
            AWSMachine: self._list_machines,
            Pod: self._list_released_pods,
        }
        late = Failure(f"{cluster.name}: did not answer within the sweep's time")
        self._inventory = Inventory(cluster, unread=dict.fromkeys(self._lists, late))
        self._lock, self._is_taken = threading.Lock(), False

    def run(self) -> None:
        # Without the Lease, nothing could be planned: the cluster may be paused.
        self._inventory.lease = self._inventory.cluster.lease(fresh=True)
        with ThreadPoolExecutor(len(self._lists)) as threads:
            list(threads.map(self._list, self._lists))

    def so_far(self) -> Inventory:
        """Whatever comes later is dropped."""
        with self._lock:
            self._is_taken = True
            unread = dict(self._inventory.unread)  # first, so that a list which it leaves out is there
            return replace(self._inventory, unread=unread)

    def _list(self, kind: type) -> None:
        try:
            self._lists[kind]()
        except Failure as failure:
            self._inventory.unread[kind] = failure
        else:
            del self._inventory.unread[kind]

    def _list_nodes(self) -> None:
        for node in self._api.all(Node, Node):
            with self._lock:
                if self._is_taken:
                    raise self._inventory.unread[Node]
                self._see(node)
                self._add(node)

    def _add(self, node: Node) -> None:
        inventory, silent_since = self._inventory, node.not_ready_since
        inventory.node_count += 1
        if not (instance_id := node.instance_id):
            if not node.provider_id and silent_since and self._now - silent_since >= SILENCE:
                inventory.nameless.append(node.name)
            return
        if not silent_since:
            inventory.ready[instance_id] = node.name
        if silent_since or ANNOTATION in node.annotations:
            inventory.troubled.setdefault(instance_id, []).append(node)

    def _list_claims(self) -> None:
        claims = defaultdict(list)
        for claim in self._api.hosted(NodeClaim):
            if instance_id := claim.instance_id:
                claims[instance_id].append(claim.name)
        self._inventory.claims = dict(claims)

    def _list_machines(self) -> None:
        machines = self._api.all(AWSMachine, AWSMachine)
        self._inventory.machines = [one for one in machines if one.instance_id and not one.deletion]

    def _list_released_pods(self) -> None:
        # From the API server's cache, because etcd would read every pod to match a label.
        pods = self._api.all(Pod, Pod, labelSelector=RELEASED_LABEL, resourceVersion=0)
        with suppress(Refused):  # the RBAC of 0.1.0, under which none is ever released
            self._inventory.released_on = {pod.node_name for pod in pods if pod.is_active}
