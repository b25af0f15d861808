"""What a storm costs the services, under the real controllers."""

import threading
import time
from collections import defaultdict
from contextlib import suppress

from urllib3.exceptions import HTTPError

from nodetender_local import builders
from nodetender_local.kube.client import ready_endpoints
from nodetender_local.kube.kubelet import SLOW_TO_START
from nodetender_local.waiting import wait_for
from tests.bench.figures import Figure, check
from tests.bench.functions import PATIENCE_SECONDS
from tests.bench.workloads import PODS

WARNINGS, DEPLOYMENTS, START_SECONDS = 100, 200, 20

_SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"


def measure(rig):
    """Service-seconds with no Ready endpoint, when 100 of 500 Nodes are warned"""
    name = f"Outage of {rig.scaled(DEPLOYMENTS)} small services in a storm of {rig.scaled(WARNINGS)}"
    yield _outage(rig, name, target=0)
    without = _outage(rig, "The same, with `replace_first: false`", policy={"replace_first": False})
    check(without.value > 0, "a plain drain showed no outage, so none could have been seen")
    yield without


def _outage(rig, name, target=None, **settings):
    replicas = {f"app-{number:03}": 1 + number % 3 for number in range(rig.scaled(DEPLOYMENTS))}
    with rig.new_site("live") as site, rig.probed(rig.consumer, site.name, **settings) as consumer:
        endpoints = _Endpoints(site.cluster)
        for app, count in replicas.items():
            site.cluster.create(builders.service(app))
            slow = {SLOW_TO_START: str(START_SECONDS)}
            site.cluster.create(builders.deployment(app, count, annotations=slow))
        wait_for(lambda: endpoints.counts() == replicas, "every pod to be Ready", PATIENCE_SECONDS)

        pods = site.cluster.items(PODS)
        warned = _hosts_of(site, pods)[: rig.scaled(WARNINGS)]
        nodes = {host.node for host in warned}
        doomed = {pod["metadata"]["name"] for pod in pods if pod["spec"]["nodeName"] in nodes}

        def has_moved():
            return endpoints.counts() == replicas and not doomed & endpoints.pods()

        rig.send(rig.aws.warnings(warned))
        with consumer.polled():
            began = time.monotonic()
            wait_for(has_moved, "the services to move", PATIENCE_SECONDS)
            seconds = time.monotonic() - began
            wait_for(lambda: _is_in_order(site, nodes, sum(replicas.values())), "the old pods to go")
        site.check_warned(warned)
        dark = dict(endpoints.dark_seconds)
    note = f"{len(dark)} services went dark; {len(doomed)} pods moved in {seconds:.0f} s"
    return Figure(name, "service-seconds", [sum(dark.values())], target, note)


def _hosts_of(site, pods):
    """Service by service, so that the storm takes every replica of those that it hits."""
    by_name = {host.node: host for host in site.hosts}
    ordered = sorted(pods, key=lambda pod: pod["metadata"]["name"])
    return list(dict.fromkeys(by_name[pod["spec"]["nodeName"]] for pod in ordered))


def _is_in_order(site, warned_nodes, count):
    pods = site.cluster.items(PODS)
    return len(pods) == count and all(
        pod["metadata"].get("ownerReferences") and pod["spec"].get("nodeName") not in warned_nodes
        for pod in pods
    )


class _Endpoints:
    """Follows each Service's one EndpointSlice, as kube-proxy would."""

    def __init__(self, cluster):
        self.dark_seconds = defaultdict(float)  # by Service, once it has had an endpoint
        self._ready = {}
        threading.Thread(target=self._watch, args=[cluster], daemon=True).start()

    def counts(self):
        return {service: len(pods) for service, pods in self._ready.copy().items() if pods}

    def pods(self):
        return {pod for pods in self._ready.copy().values() for pod in pods}

    def _watch(self, cluster):
        dark_since = {}
        with suppress(HTTPError):  # the cluster has ended
            for change in cluster.watch(_SLICES):
                service = change["object"]["metadata"]["labels"]["kubernetes.io/service-name"]
                ready = [] if change["type"] == "DELETED" else ready_endpoints(change["object"])
                if ready and service in dark_since:
                    self.dark_seconds[service] += time.monotonic() - dark_since.pop(service)
                elif not ready and self._ready.get(service):
                    dark_since[service] = time.monotonic()
                self._ready[service] = ready
