"""Compares every cluster with EC2 and Auto Scaling. Only reads."""

import random
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import islice
from typing import TypeVar

from nodetender.aws.autoscaling import AutoScaling
from nodetender.aws.capacity_blocks import CapacityBlocks
from nodetender.aws.ec2 import IDS_PER_CALL, Answer, Ec2
from nodetender.clock import wait_until
from nodetender.core import reads
from nodetender.core.context import assess
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import AWSMachine
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.pause import Pause
from nodetender.core.model.requests import Request, Work
from nodetender.core.model.result import Result
from nodetender.core.rules import left_alone
from nodetender.core.steps import cluster_api
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet
from nodetender.sweep import replacements
from nodetender.sweep.coverage import Coverage, Uncovered
from nodetender.sweep.inventory import Inventory
from nodetender.sweep.listing import Listing
from nodetender.sweep.select import Finding, Suspect, findings, vouch_for_missing
from nodetender.sweep.signals import Signals, read_groups

T = TypeVar("T")

CLUSTERS_AT_ONCE = 6  # each holds a page of Nodes in memory
STALL_SECONDS = 0.2  # if none of them ends in this time, they may all hang, so one more begins


@dataclass
class Comparison:
    findings: list[Finding] = field(default_factory=list)
    instance_ids: set[str] = field(default_factory=set)
    failures: dict[str, Failure] = field(default_factory=dict)  # by cluster
    held_back: list[tuple[str, int]] = field(default_factory=list)  # why, and how many
    paused: dict[str, Pause] = field(default_factory=dict)  # by cluster
    uncovered: dict[str, Uncovered] = field(default_factory=dict)  # by cluster
    nameless: list[tuple[str, str]] = field(default_factory=list)  # cluster and Node
    damaged: list[tuple[str, str]] = field(default_factory=list)
    stuck: list[tuple[str, str, dict[str, str]]] = field(default_factory=list)  # and the pods that block it
    unreplaced: list[tuple[str, str, str]] = field(default_factory=list)  # cluster, instance and group
    unknown_shifts: list[Failure] = field(default_factory=list)


def survey(fleet: Fleet, now: datetime, seconds: float) -> Comparison:
    """What could be found in this time. A cluster can have findings and a failure too."""
    # A cluster that hangs keeps its thread, so there are enough for each to be listed and compared.
    for_clusters, for_aws = ThreadPoolExecutor(2 * len(fleet.clusters)), ThreadPoolExecutor(8)
    try:
        return _Comparer(fleet, now.replace(microsecond=0), seconds, for_clusters, for_aws).run()
    finally:
        for threads in (for_clusters, for_aws):
            threads.shutdown(wait=False, cancel_futures=True)


class _Comparer:
    def __init__(
        self, fleet: Fleet, now: datetime, seconds: float, for_clusters: Executor, for_aws: Executor
    ) -> None:
        self._fleet, self._now, self._for_clusters, self._for_aws = fleet, now, for_clusters, for_aws
        self._lists_by, self._asks_by, self._ends_by = (
            fleet.now() + timedelta(seconds=seconds * part) for part in (0.6, 0.8, 1)
        )
        self._ec2, self._autoscaling = Ec2(fleet.aws), AutoScaling(fleet.aws)
        self._result = Comparison()
        self._coverage = {name: Coverage(fleet, cluster, now) for name, cluster in fleet.clusters.items()}
        self._inventories: list[Inventory] = []
        self._signals = Signals()
        self._answers: dict[str, Answer] = {}

    def run(self) -> Comparison:
        scheduled = self._for_aws.submit(self._ec2.scheduled, self._now)
        failed_checks = self._for_aws.submit(self._ec2.failed_checks)
        ending_blocks = self._for_aws.submit(CapacityBlocks(self._fleet.aws).warnings, self._now)
        groups = self._for_aws.submit(read_groups, self._autoscaling, self._fleet.settings)
        self._inventories = self._list_clusters()
        self._signals = Signals(
            self._or_hold_back(scheduled, self._lists_by, "EC2") or {},
            self._or_hold_back(failed_checks, self._lists_by, "EC2"),
            self._or_hold_back(ending_blocks, self._lists_by, "EC2") or {},
            self._or_hold_back(groups, self._lists_by, "Auto Scaling"),
        )

        ready = {id for inventory in self._inventories for id in inventory.ready}
        machines = {one.cluster.name: one.suspect_machines(ready) for one in self._inventories}
        ids = self._signals.hooked_ids | {str(one.instance_id) for some in machines.values() for one in some}
        for inventory in self._inventories:
            ids |= {*self._suspect_ids(inventory), *self._coverage[inventory.cluster.name].sample()}
        self._ask_ec2(sorted(ids))

        for inventory in self._inventories:
            self._take_note(inventory)
        self._compare_clusters(machines)
        return self._result

    def _list_clusters(self) -> list[Inventory]:
        turns = threading.Semaphore(CLUSTERS_AT_ONCE)
        listings: dict[str, tuple[Listing, Future[None]]] = {}
        # In a new order each time, so that slow clusters do not always keep the same ones waiting.
        for cluster in random.sample(list(self._fleet.clusters.values()), len(self._fleet.clusters)):
            turns.acquire(timeout=STALL_SECONDS if self._fleet.now() < self._lists_by else 0)
            listing = Listing(cluster, self._now, self._coverage[cluster.name].see)
            running = self._for_clusters.submit(listing.run)
            running.add_done_callback(lambda _: turns.release())
            listings[cluster.name] = listing, running

        inventories = []
        for name, (listing, running) in sorted(listings.items()):
            self._wait_for_cluster(name, running, self._lists_by)
            inventories.append(inventory := listing.so_far())
            for failure in inventory.unread.values():
                self._result.failures.setdefault(name, failure)
        return inventories

    def _ask_ec2(self, ids: list[str]) -> None:
        parts = [ids[start : start + IDS_PER_CALL] for start in range(0, len(ids), IDS_PER_CALL)]
        for part, asking in [(part, self._for_aws.submit(self._ec2.look_up, part)) for part in parts]:
            try:
                self._answers |= self._within(asking, self._asks_by, "EC2")
            except Failure as failure:
                self._answers |= dict.fromkeys(part, failure)
        if failures := [answer for answer in self._answers.values() if isinstance(answer, Failure)]:
            self._result.held_back.append((str(failures[0]), len(failures)))

    def _take_note(self, inventory: Inventory) -> None:
        """Of what people should know, and the consumer can do nothing about."""
        name, result = inventory.cluster.name, self._result
        result.instance_ids |= inventory.instance_ids
        result.nameless += [(name, node) for node in inventory.nameless]
        result.damaged += [(name, node.name) for node in inventory.troubled_nodes if node.mark_is_unreadable]
        result.stuck += [(name, node, pods) for node, pods in inventory.stuck.items()]
        result.unreplaced += [(name, *one) for one in replacements.overdue(inventory, self._now)]
        if pause := inventory.lease.pause:
            result.paused[name] = pause
        if uncovered := self._coverage[name].uncovered(self._answers):
            result.uncovered[name] = uncovered

    def _compare_clusters(self, machines: Mapping[str, list[AWSMachine]]) -> None:
        def compare(inventory: Inventory) -> None:
            name = inventory.cluster.name
            # One at a time, so that those found before a failure or the deadline are handed on.
            for finding in self._compare(inventory, machines[name], homeless):
                found[name].append(finding)

        homeless = {
            id for id in self._signals.hooked_ids if not any(one.has(id) for one in self._inventories)
        }
        found: dict[str, list[Finding]] = defaultdict(list)
        comparing = {one.cluster.name: self._for_clusters.submit(compare, one) for one in self._inventories}
        for name, running in comparing.items():
            self._wait_for_cluster(name, running, self._ends_by)
            self._result.findings += found[name]

    def _suspect_ids(self, inventory: Inventory) -> set[str]:
        return inventory.suspect_ids() | set(filter(inventory.has, self._signals.instance_ids))

    def _compare(
        self, inventory: Inventory, machines: list[AWSMachine], homeless: set[str]
    ) -> Iterator[Finding]:
        name = inventory.cluster.name
        never_joined = {
            id for id in homeless if isinstance(i := self._answers[id], Instance) and name in i.cluster_names
        }
        ids = sorted(filter(inventory.can_judge, self._suspect_ids(inventory) | never_joined))
        suspects = list(self._suspects(inventory, ids))

        def ec2_lists_any() -> bool:
            answers = [suspect.observed.instance for suspect in suspects]
            sample = self._ec2.look_up(list(islice(inventory.ready, 20)))
            return any(isinstance(answer, Instance) for answer in (*answers, *sample.values()))

        missing, held = vouch_for_missing(suspects, inventory.node_count, ec2_lists_any, self._now)
        if held:
            why = f"{name}: EC2 does not list too many of the cluster's instances"
            self._result.held_back.append((why, held))
        shifted_zones = cache(partial(self._shifted_zones, inventory))
        yield from findings(
            name, suspects, inventory.lease, self._now, missing=missing, shifted_zones=shifted_zones
        )
        yield from self._changed_machines(inventory, machines)

    def _suspects(self, inventory: Inventory, ids: Iterable[str]) -> Iterator[Suspect]:
        answers = {id: answer for id in ids if not isinstance(answer := self._answers[id], Failure)}
        slots, signals, groups = inventory.lease.slots, self._signals, self._signals.groups
        replaced = replacements.replaced(inventory, groups.by_name, self._now) if groups else set()
        for id, (node, claims) in inventory.objects_of(answers).items():
            observed = Observed(
                instance=answers[id],
                node=node,
                claims=claims,
                node_count=inventory.node_count,
                scheduled=signals.scheduled.get(id, ()),
                failed_checks=signals.checks_of(id),
                group=groups.by_member.get(id) if groups else None,
                home_region=self._fleet.home_region(inventory.cluster),
            )
            policy = self._fleet.settings.policy_for_observed(
                inventory.cluster.config, observed, acted_on=id in slots
            )
            if node and reads.kubelet_lease(
                assess(Work({"sweep": Request.about(id)}), observed, policy, self._now)
            ):
                observed = replace(observed, kubelet_lease=inventory.cluster.api.kubelet_lease(node))
            whole_again = [Notice(kind=Kind.REPLACED, time=self._now)] if id in replaced else []
            yield Suspect(
                id,
                observed,
                policy,
                waiting_hooks=groups.hooks.get(id, ()) if groups else (),
                in_service=bool(groups and groups.is_in_service(id)),
                has_released_pods=bool(node and node.name in inventory.released_on),
                notices=(*signals.notices_of(id, self._now), *whole_again),
            )

    def _shifted_zones(self, inventory: Inventory) -> frozenset[str]:
        try:
            return self._fleet.shifted_zones(inventory.cluster)
        except Failure as failure:  # as for the consumer, no answer means no shift
            self._result.unknown_shifts.append(failure)
            return frozenset()

    def _changed_machines(self, inventory: Inventory, machines: list[AWSMachine]) -> Iterator[Finding]:
        for machine in () if inventory.lease.paused else machines:
            instance = self._answers[str(machine.instance_id)]
            if (
                not isinstance(instance, Instance)
                or not cluster_api.has_changed_unnoticed(machine, instance.state)
                or self._fleet.why_skipped(inventory.cluster, machine)
                or self._is_held_back_by_its_node(instance.id)
            ):
                continue
            notice = Notice(kind=instance.state, time=self._now)
            request = Request.about(instance.id, notices=(notice,), swept=True)
            patches = tuple(cluster_api.label_machine(machine, instance.state))
            why = f"the instance of AWSMachine {machine.key} changed state unnoticed"
            yield Finding(request, Result(why, "machine", f"EC2 says {instance.state}", patches))

    def _is_held_back_by_its_node(self, id: str) -> bool:
        """The consumer would not label such a machine, however often it was asked."""
        if not (located := next((one for one in self._inventories if one.has(id)), None)):
            return False
        try:
            node, claims = located.objects_of([id])[id]
        except Failure:  # the Node's cluster must not fail the machine's
            return False
        observed = Observed(node=node, claims=claims)
        policy = self._fleet.settings.policy_for_observed(located.cluster.config, observed)
        return located.lease.paused or bool(left_alone(observed, policy))

    def _wait_for_cluster(self, name: str, running: Future[None], by: datetime) -> None:
        try:
            self._within(running, by, name)
        except Failure as failure:
            self._result.failures.setdefault(name, failure)

    def _or_hold_back(self, future: Future[T], by: datetime, who: str) -> T | None:
        try:
            return self._within(future, by, who)
        except Failure as failure:
            self._result.held_back.append((str(failure), 1))
            return None

    def _within(self, future: Future[T], by: datetime, who: str) -> T:
        if not wait_until(by, [future], self._fleet.now):
            raise Failure(f"{who}: did not answer within the sweep's time")
        try:
            return future.result()
        except Failure:
            raise
        except Exception as fault:  # even one of our own must not cost the other clusters their sweep
            raise Failure(f"{who}: {fault!r}") from fault
