"""Finds an instance's objects: follow hints, read, check the provider ID, and scan only as a last resort."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from nodetender.core.model.kinds import STATES
from nodetender.core.model.objects import Node, NodeClaim, current_node
from nodetender.core.model.observed import Instance
from nodetender.core.model.requests import Work
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet, LiveCluster
from nodetender.locate.index import NotYet
from nodetender.locate.instance_cache import InstanceCache

# A claim or machine names its instance this soon after the launch, so any later scan has seen it.
SETTLING = timedelta(minutes=1)
# A Node nearly always joins this soon.
JOINING = timedelta(minutes=15)
# No scan is trusted for longer, because objects can be moved here from another cluster.
OLDEST_SCAN = timedelta(minutes=10)


@dataclass(frozen=True)
class Located:
    """An instance's cluster, and whatever is there for it."""

    cluster: LiveCluster
    node: Node | None = None
    claims: tuple[NodeClaim, ...] = ()


@dataclass(frozen=True)
class ScanDue:
    """Only a scan can find the instance's objects, and the next is not due before this."""

    at: datetime


@dataclass
class Locator:
    fleet: Fleet
    instances: InstanceCache
    work: Work
    since: datetime  # when the message was sent: objects that existed then must be found
    urgent: bool
    instance: Instance | None = None
    unanswered: dict[str, Failure] = field(default_factory=dict)
    _waits: list[NotYet] = field(default_factory=list)

    def locate(self) -> Located | ScanDue | None:
        """None if the instance is none of ours, as far as the clusters that answered know."""
        try:
            return self._locate()
        except NotYet as wait:
            return ScanDue(wait.at)

    @property
    def expected_cluster(self) -> LiveCluster | None:
        """Where the hints point, for when that cluster cannot be asked."""
        if place := self.work.place:
            return self.fleet.clusters[str(place.cluster)]
        known = filter(self._is_remembered_in, self.fleet.clusters.values())
        return next(iter([*known, *self._tagged()]), None)

    def _locate(self) -> Located | None:
        clusters = list(self.fleet.clusters.values())
        if place := self.work.place:
            return self._at(self.fleet.clusters[str(place.cluster)], place.node, place.claims)

        known = list(filter(self._is_remembered_in, clusters))
        if located := self._first_of(known, guess=False, scan=False):
            return located
        self.read_hints(briefly=self.urgent)
        likely = self._likely(clusters)
        # A booting instance is looked for again and again. The sweep finds one whose name cannot be guessed.
        scan = not self.work.only_awaits_a_launch
        if located := self._first_of(likely, guess=True, scan=scan):
            return located
        self._raise_if_unanswered([*self._tagged(), *known])
        # Guessing names everywhere would make each foreign event cost a call to every cluster.
        if located := self._first_of([c for c in clusters if c not in likely], guess=self.urgent, scan=scan):
            return located
        self._raise_if_unanswered(clusters if self.urgent else [])
        if self._waits:
            raise max(self._waits, key=lambda wait: wait.at)
        if any(notice.hook for notice in self.work.notices):
            self.read_hints(briefly=False)  # with no Node, only the tags can say whether the hook is ours
        return next(map(Located, self._tagged()), None)

    def again(self, located: Located) -> Located:
        """Reads the same objects afresh."""
        claims = [claim.name for claim in located.claims]
        return self._at(located.cluster, located.node.name if located.node else None, claims)

    def read_hints(self, *, briefly: bool) -> None:
        try:
            found = self.instances.hints(self.work.instance_id, briefly=briefly)
        except Failure:
            if not briefly:
                raise
        else:
            self.instance = found if isinstance(found, Instance) else None

    def settled_by(self, created: datetime | None = None, within: timedelta = SETTLING) -> datetime:
        """How recent a scan must be to have seen objects that appear `within` this long of the launch."""
        born = self.instance.launched if self.instance else created
        return min(self.since, max(born + within, self.fleet.now() - OLDEST_SCAN)) if born else self.since

    def _tagged(self) -> list[LiveCluster]:
        names = self.instance.cluster_names if self.instance else ()
        return [self.fleet.clusters[name] for name in sorted(names) if name in self.fleet.clusters]

    def _likely(self, clusters: list[LiveCluster]) -> list[LiveCluster]:
        vpc_id = self.instance and self.instance.vpc_id
        nearby = [cluster for cluster in clusters if vpc_id and cluster.api.vpc_id == vpc_id]
        return self._tagged() or nearby or (clusters if len(clusters) == 1 else [])

    def _is_remembered_in(self, cluster: LiveCluster) -> bool:
        return any(index.knows(self.work.instance_id) for index in (cluster.nodes, cluster.claims))

    def _is_expected_in(self, cluster: LiveCluster) -> bool:
        """Only then is the Node worth guessing at, or a live notice worth a scan out of turn."""
        if tagged := self._tagged():
            return cluster in tagged
        return not (self.instance and cluster.nodes.covers(self.instance.launched + JOINING))

    def _nodes_since(self, cluster: LiveCluster) -> datetime:
        # Should an unexpected Node have joined late after all, the sweep makes up for a state change.
        only_states = all(notice.kind in STATES for notice in self.work.notices)
        spared = only_states and not self.work.place and not self._is_expected_in(cluster)
        return self.settled_by(within=JOINING) if spared else self.since

    def _raise_if_unanswered(self, clusters: Sequence[LiveCluster]) -> None:
        for cluster in clusters:
            if cluster.name in self.unanswered:
                raise self.unanswered[cluster.name]

    def _first_of(self, clusters: Sequence[LiveCluster], *, guess: bool, scan: bool) -> Located | None:
        def is_ruled_out(cluster: LiveCluster) -> bool:
            scanned = cluster.nodes.covers(self._nodes_since(cluster)) and cluster.claims.covers(
                self.settled_by()
            )
            return cluster.name in self.unanswered or (scanned and not self._is_remembered_in(cluster))

        def look_in(cluster: LiveCluster) -> Located:
            if not (guess and self.instance and self._is_expected_in(cluster)):
                return self._read(cluster, [], [], scan=scan)
            claim = self.instance.tags.get("karpenter.sh/nodeclaim")
            located = self._read(
                cluster, node_names(cluster, self.instance), [claim] if claim else [], scan=scan
            )
            schemes = {name: scheme for scheme, name in self.instance.node_names.items()}
            cluster.naming_scheme = schemes.get(
                located.node.name if located.node else "", cluster.naming_scheme
            )
            return located

        for cluster, answer in self.fleet.ask([c for c in clusters if not is_ruled_out(c)], look_in):
            if isinstance(answer, Failure):
                self.unanswered[cluster.name] = answer
            elif isinstance(answer, NotYet):
                self._waits += [answer] if scan else []
            elif answer.node or answer.claims:
                return answer
        return None

    def _at(self, cluster: LiveCluster, node: str | None, claims: Sequence[str]) -> Located:
        """Where they were last found. A Node that has left its name is gone, so it is not sought."""
        if not node:
            return self._read(cluster, [], claims, scan=True)
        cluster.nodes.remember(self.work.instance_id, node)
        nodes = cluster.nodes.get(self.work.instance_id)
        found = self._claims(cluster, claims, nodes) if nodes or claims else ()
        return Located(cluster, current_node(nodes), found)

    def _read(
        self, cluster: LiveCluster, names: Sequence[str], claim_names: Sequence[str], *, scan: bool
    ) -> Located:
        instance_id, force = self.work.instance_id, self._may_force_a_scan(cluster)
        nodes = cluster.nodes.get(instance_id, names)
        claims = self._claims(cluster, claim_names, nodes)
        nodes = nodes or cluster.nodes.get(instance_id, filter(None, (one.node_name for one in claims)))
        if not nodes and claims:
            nodes = cluster.nodes.find(instance_id, self.since, force=self.urgent)
        elif not nodes and scan:
            nodes = cluster.nodes.find(instance_id, self._nodes_since(cluster), force=force)
        elif force and nodes and all(node.not_ready_since for node in nodes):
            # The instance may have a newer Node, under another name.
            with suppress(Failure):
                cluster.nodes.rescan(self.since, force=True)
                nodes += cluster.nodes.get(instance_id, besides=nodes)
        return Located(cluster, current_node(nodes), claims)

    def _may_force_a_scan(self, cluster: LiveCluster) -> bool:
        return self.urgent and self._is_expected_in(cluster)

    def _claims(
        self, cluster: LiveCluster, names: Sequence[str], nodes: Sequence[Node]
    ) -> tuple[NodeClaim, ...]:
        index, instance_id = cluster.claims, self.work.instance_id
        owners = [name for node in nodes for name in node.claim_names]
        claims = index.get(instance_id, [*owners, *names])
        since = self.settled_by(min((found.created for found in (*nodes, *claims)), default=None))
        is_warned_node = self.urgent and bool(nodes)
        try:
            # An instance seldom has a second claim, so that is looked for only when a scan can be spared.
            index.rescan(since, force=not claims and (is_warned_node or self._may_force_a_scan(cluster)))
        except (NotYet, Failure):
            # A live notice's cordon does not wait for the scan: its follow-ups try again.
            if not (claims or is_warned_node):
                raise
        return (*claims, *index.get(instance_id, besides=claims))


def node_names(cluster: LiveCluster, instance: Instance) -> list[str]:
    names = instance.node_names
    return [names[scheme] for scheme in sorted(names, key=lambda scheme: scheme != cluster.naming_scheme)]
