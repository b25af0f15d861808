"""Compares every cluster with EC2 and Auto Scaling. Only reads."""

import random
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import islice
from typing import TypeVar

from nodetender.aws.autoscaling import AutoScaling, Member
from nodetender.aws.ec2 import Answer, Ec2
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import AWSMachine
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.pause import Pause
from nodetender.core.model.requests import Request
from nodetender.core.model.result import Result
from nodetender.core.rules import left_alone
from nodetender.core.steps import cluster_api
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet
from nodetender.sweep.coverage import Coverage, Uncovered
from nodetender.sweep.inventory import Inventory, take_inventory
from nodetender.sweep.select import Finding, Suspect, findings, vouch_for_missing

T = TypeVar("T")

CLUSTERS_AT_ONCE = 6  # each holds a page of Nodes in memory
# A terminate hook holds an instance in one of these. The last is on its way back to a warm pool.
_WAITING = ("Terminating:Wait", "Warmed:Terminating:Wait", "Warmed:Pending:Wait")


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


def survey(fleet: Fleet, now: datetime, seconds: float) -> Comparison:
    # Listings that overrun keep their threads, so nothing else may need those.
    listers, others = ThreadPoolExecutor(CLUSTERS_AT_ONCE), ThreadPoolExecutor(16)
    try:
        return _Comparer(fleet, now.replace(microsecond=0), seconds).run(listers, others)
    finally:
        for threads in (listers, others):
            threads.shutdown(wait=False, cancel_futures=True)


class _Comparer:
    def __init__(self, fleet: Fleet, now: datetime, seconds: float) -> None:
        self._fleet, self._now = fleet, now
        self._lists_by, self._asks_by, self._ends_by = (
            time.time() + seconds * part for part in (0.6, 0.85, 1)
        )
        self._ec2, self._autoscaling = Ec2(fleet.aws), AutoScaling(fleet.aws)
        self._result = Comparison()
        self._inventories: list[Inventory] = []
        self._scheduled: Mapping[str, tuple[Notice, ...]] = {}
        self._members: Mapping[str, Member] | None = None
        self._hooks: dict[str, tuple[Hook, ...]] = {}
        self._answers: dict[str, Answer] = {}

    def run(self, listers: Executor, threads: Executor) -> Comparison:
        result = self._result
        scheduled = threads.submit(self._ec2.scheduled, self._now)
        groups = threads.submit(self._read_groups)
        # In a new order each time, so that slow clusters do not always keep the same ones waiting.
        clusters = random.sample(list(self._fleet.clusters.values()), len(self._fleet.clusters))
        coverage = {one.name: Coverage(self._fleet, one, self._now) for one in clusters}
        listing = {
            one.name: listers.submit(take_inventory, one, self._now, coverage[one.name].see)
            for one in clusters
        }
        inventories = sorted(self._by_cluster(listing, self._lists_by), key=lambda one: one.cluster.name)
        self._inventories = inventories
        self._scheduled = self._or_hold_back(scheduled, self._lists_by, "EC2") or {}
        self._members, self._hooks = self._or_hold_back(groups, self._lists_by, "Auto Scaling") or (None, {})

        result.paused = {one.cluster.name: pause for one in inventories if (pause := one.lease.pause)}
        ready = {id for inventory in inventories for id in inventory.ready}
        machines = {one.cluster.name: one.suspect_machines(ready) for one in inventories}
        ids = {
            str(machine.instance_id) for some in machines.values() for machine in some
        } | self._hooks.keys()
        for inventory in inventories:
            ids |= {*self._suspect_ids(inventory), *coverage[inventory.cluster.name].sample()}
            result.instance_ids |= inventory.instance_ids
        try:
            self._answers = _within(threads.submit(self._ec2.look_up, ids), self._asks_by, "EC2")
        except Failure as failure:
            self._answers = dict.fromkeys(ids, failure)
        if failures := [answer for answer in self._answers.values() if isinstance(answer, Failure)]:
            result.held_back.append((str(failures[0]), len(failures)))
        for inventory in inventories:
            if uncovered := coverage[inventory.cluster.name].uncovered(self._answers):
                result.uncovered[inventory.cluster.name] = uncovered

        homeless = {id for id in self._hooks if not any(inventory.has(id) for inventory in inventories)}
        comparing = {
            one.cluster.name: threads.submit(self._compare, one, machines[one.cluster.name], homeless)
            for one in inventories
        }
        for found in self._by_cluster(comparing, self._ends_by):
            result.findings += found
        return result

    def _suspect_ids(self, inventory: Inventory) -> set[str]:
        return inventory.suspect_ids() | {id for id in (*self._scheduled, *self._hooks) if inventory.has(id)}

    def _compare(self, inventory: Inventory, machines: list[AWSMachine], homeless: set[str]) -> list[Finding]:
        name, result = inventory.cluster.name, self._result
        result.nameless += [(name, node) for node in inventory.nameless]
        result.damaged += [(name, node.name) for node in inventory.troubled_nodes if node.mark_is_unreadable]
        never_joined = {
            id for id in homeless if isinstance(i := self._answers[id], Instance) and name in i.cluster_names
        }
        suspects = list(self._suspects(inventory, sorted(self._suspect_ids(inventory) | never_joined)))

        def ec2_lists_any() -> bool:
            answers = [suspect.observed.instance for suspect in suspects]
            sample = self._ec2.look_up(list(islice(inventory.ready, 20)))
            return any(isinstance(answer, Instance) for answer in (*answers, *sample.values()))

        missing, held = vouch_for_missing(suspects, inventory.node_count, ec2_lists_any, self._now)
        if held:
            result.held_back.append((f"{name}: EC2 does not list too many of the cluster's instances", held))
        return [
            *findings(name, suspects, inventory.lease, self._now, missing=missing),
            *self._changed_machines(inventory, machines),
        ]

    def _suspects(self, inventory: Inventory, ids: Iterable[str]) -> Iterator[Suspect]:
        for id in ids:
            if isinstance(answer := self._answers[id], Failure):
                continue
            node, claims = inventory.objects_of(id)
            observed = Observed(
                instance=answer,
                node=node,
                claims=claims,
                node_count=inventory.node_count,
                scheduled=self._scheduled.get(id, ()),
                home_region=self._fleet.home_region(inventory.cluster),
            )
            acted_on = id in inventory.lease.slots
            policy = self._fleet.settings.policy_for_observed(
                inventory.cluster.config, observed, acted_on=acted_on
            )
            in_service = self._members is not None and self._members.get(id, _NO_GROUP).state == "InService"
            yield Suspect(id, observed, policy, self._hooks.get(id, ()), in_service)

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
            look = Request.about(
                instance.id, notices=(Notice(kind=instance.state, time=self._now),), swept=True
            )
            patches = tuple(cluster_api.label_machine(machine, instance.state))
            why = f"the instance of AWSMachine {machine.key} changed state unnoticed"
            yield Finding(look, Result(why, "machine", f"EC2 says {instance.state}", patches))

    def _is_held_back_by_its_node(self, id: str) -> bool:
        """The consumer would not label such a machine, however often it was asked."""
        if not (located := next((one for one in self._inventories if one.has(id)), None)):
            return False
        try:
            node, claims = located.objects_of(id)
        except Failure:  # the Node's cluster must not fail the machine's
            return False
        observed = Observed(node=node, claims=claims)
        policy = self._fleet.settings.policy_for_observed(located.cluster.config, observed)
        return located.lease.paused or bool(left_alone(observed, policy))

    def _read_groups(self) -> tuple[dict[str, Member], dict[str, tuple[Hook, ...]]]:
        """Every group's members, and our hooks that may be holding one."""
        members, hooks = self._autoscaling.members(), {}
        ours = cache(lambda group: self._autoscaling.terminate_hooks(group, self._fleet.settings.hook_names))
        for id, member in members.items():
            if member.state in _WAITING and (names := ours(member.group)):
                warm = member.state == "Warmed:Pending:Wait"
                hooks[id] = tuple(Hook(group=member.group, name=name, to_warm_pool=warm) for name in names)
        return members, hooks

    def _by_cluster(self, futures: Mapping[str, Future[T]], by: float) -> Iterator[T]:
        for name, future in futures.items():
            try:
                yield _within(future, by, name)
            except Failure as failure:
                future.cancel()
                self._result.failures[name] = failure

    def _or_hold_back(self, future: Future[T], by: float, who: str) -> T | None:
        try:
            return _within(future, by, who)
        except Failure as failure:
            self._result.held_back.append((str(failure), 1))
            return None


# A detached instance is as much back in service as one that its group says so of.
_NO_GROUP = Member("", "InService")


def _within(future: Future[T], by: float, who: str) -> T:
    try:
        return future.result(max(0, by - time.time()))
    except TimeoutError:
        raise Failure(f"{who}: did not answer within the sweep's time") from None
    except Failure:
        raise
    except Exception as fault:  # even one of our own must not cost the other clusters their sweep
        raise Failure(f"{who}: {fault!r}") from fault
