"""The demo's opening: two services of one replica lose their Nodes, and their endpoints are watched."""

import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from urllib3.exceptions import HTTPError

from nodetender_cli.demo.world import CLUSTER, World
from nodetender_local import builders, events
from nodetender_local.kube.client import Client, Object, path_of, ready_endpoints
from nodetender_local.kube.kubelet import SLOW_TO_START

START_SECONDS = 5
TENDED, DRAINED = "tended", "drained"  # each names a service, and its first Node

_NAMESPACE = "shop"
_POOL = {"pool": _NAMESPACE}


@dataclass(frozen=True)
class Outage:
    service: str
    seconds: float  # with no Ready endpoint
    replacement_ready: float  # seconds after the start, like the next
    old_pod_left: float


def compare(world: World) -> list[Outage]:
    """One Node gets a Spot warning. The other is cordoned and its pod evicted, as by `kubectl drain`."""
    api = world.stack.clusters[CLUSTER]
    api.create(builders.namespace(_NAMESPACE))
    endpoints = _Endpoints(api)
    instance, _ = _deploy(world, TENDED)
    api.patch(f"/api/v1/nodes/{TENDED}", {"metadata": {"labels": dict.fromkeys(_POOL)}})
    _, drained_pod = _deploy(world, DRAINED)
    api.create(builders.node(world.stack.aws.ec2.launch(CLUSTER), "spare", labels=_POOL))
    world.expect("both services have an endpoint", lambda: endpoints.now(TENDED) and endpoints.now(DRAINED))
    old = {service: endpoints.now(service) for service in (TENDED, DRAINED)}

    began = time.monotonic()
    api.patch(f"/api/v1/nodes/{DRAINED}", {"spec": {"unschedulable": True}})
    eviction = builders.manifest("policy/v1", "Eviction", drained_pod["metadata"]["name"])
    api.request("POST", f"{path_of(drained_pod)}/eviction", eviction)
    world.stack.put(events.spot_warning(instance.id))

    def have_moved() -> bool:
        return all(endpoints.now(service) and not endpoints.now(service) & old[service] for service in old)

    world.expect("both services move to the spare Node", have_moved)
    return [endpoints.outage(service, old[service], began) for service in old]


def _deploy(world: World, name: str) -> tuple[builders.Instance, Object]:
    api, instance = world.stack.clusters[CLUSTER], world.stack.aws.ec2.launch(CLUSTER)
    api.create(builders.node(instance, name, labels=_POOL))
    api.create(builders.service(name, _NAMESPACE))
    slow = {SLOW_TO_START: str(START_SECONDS)}
    api.create(builders.deployment(name, 1, _NAMESPACE, annotations=slow, nodeSelector=_POOL))
    running = f"/api/v1/namespaces/{_NAMESPACE}/pods?fieldSelector=status.phase=Running,spec.nodeName={name}"
    world.expect(f"a pod runs on {name}", lambda: api.items(running))
    [pod] = api.items(running)
    # Only the replacement's start is worth waiting for.
    return instance, api.patch(pod, {"metadata": {"annotations": {SLOW_TO_START: None}}})


class _Endpoints:
    """Each service's Ready endpoints over time, as the EndpointSlice controller publishes them."""

    def __init__(self, api: Client) -> None:
        self._history: dict[str, list[tuple[float, set[str]]]] = defaultdict(lambda: [(0.0, set())])
        threading.Thread(target=self._watch, args=[api], daemon=True).start()

    def now(self, service: str) -> set[str]:
        return self._history[service][-1][1]

    def outage(self, service: str, old: set[str], began: float) -> Outage:
        changes = [(at - began, ready) for at, ready in self._history[service] if at > began]
        return Outage(
            service,
            seconds=sum(end - start for (start, ready), (end, _) in pairwise(changes) if not ready),
            replacement_ready=next(at for at, ready in changes if ready - old),
            old_pod_left=next(at for at, ready in changes if not ready & old),
        )

    def _watch(self, api: Client) -> None:
        with suppress(HTTPError, ValueError, KeyError):  # it ends with the API server
            for change in api.watch(f"/apis/discovery.k8s.io/v1/namespaces/{_NAMESPACE}/endpointslices"):
                found = change["object"]
                service = found["metadata"]["labels"]["kubernetes.io/service-name"]
                self._history[service].append((time.monotonic(), set(ready_endpoints(found))))
