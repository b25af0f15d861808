"""The configured clusters, with what a warm container remembers of each."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from nodetender.aws.access import connect
from nodetender.aws.capacity_blocks import CapacityBlocks
from nodetender.aws.clients import Aws
from nodetender.aws.zonal_shift import shifted_zones
from nodetender.clock import Clock, utc_now
from nodetender.core.model.objects import (
    AWSMachine,
    AWSMachinePool,
    CapiCluster,
    Lease,
    Named,
    Node,
    NodeClaim,
)
from nodetender.core.model.policy import Mode
from nodetender.core.steps import cluster_api
from nodetender.errors import Failure
from nodetender.kube.api import Api
from nodetender.kube.connection import Connection
from nodetender.locate.index import Index, NotYet
from nodetender.locate.instance_cache import Ended
from nodetender.locate.recent import Recent
from nodetender.locate.workloads import Workloads
from nodetender.settings import Cluster, Settings

T = TypeVar("T")

LEASE_MAX_AGE = timedelta(seconds=5)  # so that pause and resume take effect within ten
SHARED_FOR = timedelta(seconds=10)  # an answer from AWS that is the same for many instances


class LiveCluster:
    def __init__(self, config: Cluster, api: Api, now: Clock) -> None:
        self.name, self.config, self.api, self._now = config.name, config, api, now
        self.nodes: Index[Node] = self._by_instance(Node)
        self.claims: Index[NodeClaim] = self._by_instance(NodeClaim)
        self.machines: Index[AWSMachine] = self._by_instance(AWSMachine)
        self.pools = Index(
            api,
            AWSMachinePool,
            lambda pool: pool.name,
            lambda: ((pool.name, pool) for pool in api.all(AWSMachinePool, Named)),
            now,
        )
        self.workloads = Workloads(api, now)
        self.naming_scheme = "dns"  # the one that last led to a Node
        self._lease: tuple[Lease, datetime] | None = None  # and when it was read
        self._lease_reads = self._last_good_read = 0  # numbered as they begin
        self._lease_lock = threading.Lock()

    def lease(self, *, fresh: bool = False) -> Lease:
        reads_before = self._lease_reads
        with self._lease_lock:
            # Callers that come together share a read, if it began after they asked.
            began, is_new = self._now(), self._last_good_read > reads_before
            if not self._lease or (fresh and not is_new) or began - self._lease[1] > LEASE_MAX_AGE:
                self._lease_reads += 1
                self._lease, self._last_good_read = (self.api.lease(), began), self._lease_reads
            return self._lease[0].as_of(self._now())

    def _by_instance(self, kind: Any) -> Index[Any]:
        return Index(
            self.api,
            kind,
            lambda found: found.instance_id,
            lambda: ((found.instance_id, found) for found in self.api.hosted(kind)),
            self._now,
        )


class Fleet:
    def __init__(
        self,
        settings: Settings,
        aws: Aws,
        connector: Callable[[Aws, Cluster], Connection] = connect,
        *,
        now: Clock = utc_now,
        api: type[Api] = Api,
    ) -> None:
        self.settings, self.aws, self.now = settings, aws, now
        self.ended = Ended()
        self._recent = Recent(SHARED_FOR, now)
        self.clusters = {
            config.name: LiveCluster(config, api(config.name, partial(connector, aws, config), now), now)
            for config in settings.clusters
        }
        self._threads = ThreadPoolExecutor(32)

    def home_region(self, cluster: LiveCluster) -> str | None:
        return self.aws.region if cluster.config.instances_live_here else None

    def shifted_zones(self, cluster: LiveCluster) -> frozenset[str]:
        return self._recent.get(cluster, lambda: shifted_zones(self.aws, cluster.config))

    def block_ends(self) -> dict[str, datetime]:
        return self._recent.get(CapacityBlocks, CapacityBlocks(self.aws).ends)

    def why_skipped(self, cluster: LiveCluster, target: AWSMachine | AWSMachinePool) -> str | None:
        """Why this object of Cluster API's must not be written to, if so."""
        if self.settings.policy_for(cluster.config, target.labels).mode is Mode.IGNORE:
            return "the policy's mode is ignore"
        owner_name = target.labels.get(cluster_api.CLUSTER_LABEL)
        owner = cluster.api.get(CapiCluster, owner_name, target.namespace) if owner_name else None
        return cluster_api.skipped(target, owner, cluster.config.watch_filter)

    def ask(
        self, clusters: Sequence[LiveCluster], question: Callable[[LiveCluster], T]
    ) -> Iterator[tuple[LiveCluster, T | Failure | NotYet]]:
        """Asks side by side and gives answers as they come, so that a slow cluster holds up no other."""

        def answer(cluster: LiveCluster) -> tuple[LiveCluster, T | Failure | NotYet]:
            try:
                return cluster, question(cluster)
            except (Failure, NotYet) as problem:
                return cluster, problem

        if len(clusters) == 1:
            yield answer(clusters[0])
            return
        futures = [self._threads.submit(answer, cluster) for cluster in clusters]
        try:
            yield from (future.result() for future in as_completed(futures))
        finally:
            for future in futures:
                future.cancel()
