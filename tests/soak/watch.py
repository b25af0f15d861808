"""One cluster as the soak sees it: what is happening to its Nodes now, and how they must end."""

from contextlib import suppress
from functools import partial

from urllib3.exceptions import HTTPError

from nodetender_local.kube.client import ApiError
from nodetender_local.waiting import wait_for
from tests.integration.world import CAPA, LEASE, ours_on

NODES, PODS, LEASES = "/api/v1/nodes", "/api/v1/pods", LEASE.rpartition("/")[0]
RELEASED = "nodetender.io/released"
_ENDING = (NODES, "/apis/karpenter.sh/v1/nodeclaims", f"{CAPA}/awsmachines")


class Watch:
    def __init__(self, cluster, budget):
        self.cluster, self._budget = cluster, budget
        self.volunteers = set()  # Nodes that nothing but the budget's work can cordon
        self.ends = {}  # (kind, name) -> the state that it must end in
        self.nodes = {}  # name -> its state now
        self.told, self.released = set(), set()  # pods that were ever seen so
        self._most_slots = self._most_cordoned = 0
        followed = {NODES: self._node, PODS: self._pod, LEASES: self._lease}
        self.steps = [partial(self._follow, path, take) for path, take in followed.items()]

    def patiently(self, call):
        """Waits out an API server that is down."""

        def attempt():
            with suppress(HTTPError, ApiError):
                return [call()]

        return wait_for(attempt, f"the API server of {self.cluster.name}", 180)[0]

    def unsettled(self):
        items = (one for path in _ENDING for one in self.cluster.items(path))
        found = {(one["kind"], one["metadata"]["name"]): state_of(one) for one in items}
        for (kind, name), end in self.ends.items():
            if found.get((kind, name)) != end:
                yield f"{kind} {name} ended as {found.get((kind, name))}, not as {end}"
        yield from (f"{self.cluster.name}: {key} was left" for key in _slots(self.cluster.find(LEASE)))
        for pod in self.cluster.items(f"{PODS}?labelSelector={RELEASED}"):
            if ("Node", pod["spec"]["nodeName"]) in found and "deletionTimestamp" not in pod["metadata"]:
                yield f"pod {pod['metadata']['name']} was left without an owner on a Node that lives on"

    def breaches(self):
        yield from self.unsettled()
        if max(self._most_slots, self._most_cordoned) > self._budget:
            yield f"the budget was exceeded: {self.figures()}"

    def figures(self):
        return f"{self.cluster.name} had at most {self._most_slots} slots and {self._most_cordoned} drains"

    def _follow(self, path, take, stopping):
        # After a restart the watch lists everything again, and a part of that list would be miscounted.
        if path == NODES:
            self.nodes.clear()
        with suppress(HTTPError, ValueError):
            for change in self.cluster.watch(path):
                if change.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                    break
                take(change["object"], change["type"] == "DELETED")
        stopping.wait(0.2)

    def _node(self, node, gone):
        self.nodes[node["metadata"]["name"]] = {"gone"} if gone else state_of(node)
        cordoned = sum("cordoned" in self.nodes.get(name, ()) for name in self.volunteers)
        self._most_cordoned = max(self._most_cordoned, cordoned)

    def _pod(self, pod, gone):
        metadata = pod["metadata"]
        if gone or "deletionTimestamp" in metadata:
            self.told.add(metadata["name"])
        if RELEASED in metadata.get("labels", {}):
            self.released.add(metadata["name"])

    def _lease(self, lease, gone):
        self._most_slots = max(self._most_slots, len(_slots(lease)))


def state_of(found):
    """All that nodetender could have done to an object that is still there."""
    metadata = found["metadata"]
    labels = metadata.get("labels", {})
    present = {
        "going": "deletionTimestamp" in metadata,
        f"labelled {labels.get('ec2-instance-state')}": "ec2-instance-state" in labels,
    }
    return ours_on(found) | {name for name, is_present in present.items() if is_present}


def _slots(lease):
    return [
        key for key in (lease or {}).get("metadata", {}).get("annotations", {}) if key.startswith("slot.")
    ]
