"""A site is one real API server, filled with Nodes. Most have no controllers, which would pad a floor."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from string import ascii_lowercase

from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_local.kube.client import ApiError
from nodetender_local.kube.control_plane import ControlPlane
from nodetender_local.waiting import wait_for
from tests.bench import hosts, workloads
from tests.bench.figures import check
from tests.bench.store import Store


class Site(ControlPlane):
    def __init__(self, name, its_hosts, *, controllers=False):
        super().__init__([name], controllers=controllers)
        self.name, self.cluster, self.hosts = name, self.clusters[name], its_hosts
        self.pods = {}  # by host

    def start(self):
        super().start()
        settings = Settings(clusters=[self.name])
        for manifest in rbac.manifests(settings, settings.clusters[0]):
            self.cluster.apply(manifest)
        each(partial(hosts.create, self.cluster), self.hosts)
        for path in (hosts.CLAIMS, hosts.MACHINES, hosts.POOLS):
            wait_for(partial(self._has_cached, path), f"the API server's cache of {path}")
        # In a Node's first minute the consumer keeps looking for its NodeClaim, which is not the usual case.
        self._store = Store(self._etcd, self.name)
        self.restore()
        created = self.cluster.get(f"{hosts.NODES}/{self.hosts[-1].node}")["metadata"]["creationTimestamp"]
        check(created.startswith("2025-01-01"), "the Nodes could not be made older")

    def restore(self):
        self._store.restore()
        self.settle()

    @contextmanager
    def with_pods(self, *counts):
        """Takes how many each host gets, in groups that share no Deployment. `restore` brings them back."""
        without = dict(self._store.wanted)
        try:
            for team, group in zip(ascii_lowercase, counts, strict=False):
                self.pods |= workloads.add(self.cluster, self._store, group, team)
            self.restore()
            yield
        finally:
            self.pods, self._store.wanted = {}, without
            self.restore()

    def evictions(self, warned):
        return [pod.eviction for host in warned for pod in self.pods[host]]

    def check_warned(self, warned):
        """These hosts' Nodes are cordoned and their claims are going, and no others. Gives them by name."""
        nodes = self.check_cordoned(warned)
        if self.hosts[0].claim:
            self.check_claims_deleted(warned)
        return nodes

    def check_cordoned(self, warned):
        self.settle()
        listed = self.cluster.items(
            f"{hosts.NODES}?resourceVersion=0&fieldSelector=spec.unschedulable%3Dtrue"
        )
        nodes = {node["metadata"]["name"]: node for node in listed}
        _check_same("cordoned Nodes", nodes.keys(), {host.node for host in warned})
        return nodes

    def check_claims_deleted(self, warned):
        _check_same("deleted NodeClaims", self._going(hosts.CLAIMS), {host.claim for host in warned})

    def check_evicted(self, warned):
        expected = {pod.name for host in warned for pod in self.pods[host]}
        _check_same("evicted pods", self._going(workloads.PODS), expected)

    def settle(self):
        """Waits for the API server's cache to catch up, so that one round does not pay for the last."""
        for _ in range(100):
            before = self.cpu_seconds()
            time.sleep(0.2)
            if self.cpu_seconds() - before < 0.025:
                return

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.cluster.api_server.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def _going(self, path):
        # From the cache, once settled: from etcd, thousands of custom objects take seconds.
        self.settle()
        listed = (one["metadata"] for one in self.cluster.items(f"{path}?resourceVersion=0"))
        return {one["name"] for one in listed if "deletionTimestamp" in one}

    def _has_cached(self, path):
        """It fills a custom kind's cache at the first request, and answers 429 meanwhile."""
        with suppress(ApiError):
            return self.cluster.get(f"{path}?resourceVersion=0&labelSelector=none")


def each(work, items):
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(work, items))


def _check_same(what, found, expected):
    check(
        found == expected, f"{what}: {len(expected - found)} are missing, {len(found - expected)} are extra"
    )
