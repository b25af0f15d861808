"""Observe: reads what `core/reads.py` says that this pass needs, and no more."""

import random
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from nodetender.aws.autoscaling import AutoScaling
from nodetender.clock import wait_until
from nodetender.consumer.batch import Batch
from nodetender.core import reads
from nodetender.core.context import PlanContext, assess
from nodetender.core.model.groups import Group
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook
from nodetender.core.model.objects import KubeletLease, Lease, Node
from nodetender.core.model.observed import GROUP_TAG, Instance, NoInstance, Observed
from nodetender.core.model.pods import Pod
from nodetender.core.model.policy import Policy
from nodetender.core.model.result import PATIENCE
from nodetender.core.model.workloads import is_released
from nodetender.core.phase import Phase
from nodetender.core.steps import replacement
from nodetender.core.steps.slots import is_voluntary_work
from nodetender.errors import Conflict, Failure
from nodetender.locate.locator import Located, Locator
from nodetender.locate.workloads import by_replica_set

T = TypeVar("T")

WORKLOAD_WAIT = timedelta(seconds=7)  # for two reads from a slow API server


@dataclass
class Observer:
    batch: Batch
    locator: Locator
    located: Located
    ec2_failure: Failure | None = None  # that a live notice went ahead without
    _begun: list[Future[Any]] = field(default_factory=list)

    def observe(self, ended_hooks: frozenset[Hook], lease: Lease) -> tuple[Observed, Policy]:
        try:
            return self._observe(ended_hooks, lease)
        finally:
            # On a slow API server, reads that nobody waits for would queue up before the next pass's.
            for read in self._begun:
                read.cancel()

    def _observe(self, ended_hooks: frozenset[Hook], lease: Lease) -> tuple[Observed, Policy]:
        work, cluster, node, now = (
            self.locator.work,
            self.located.cluster,
            self.located.node,
            self.batch.now(),
        )
        observed = self._with_ec2s_word(Observed(node=node, claims=self.located.claims), now)
        budgeted, hooks = reads.budget(work, node), reads.hooks(work, node)
        observed = replace(
            observed,
            hint=self.locator.instance,
            lease=cluster.lease(fresh=True)
            if budgeted or work.swept or work.instance_id in lease.slots
            else lease,
            node_count=cluster.api.node_count() if budgeted else 0,
            heartbeat_timeouts=self.batch.heartbeat_timeouts.of(hooks) if hooks else {},
            block_ends=self._block_ends() if reads.capacity_blocks(work, node) else {},
            ended_hooks=ended_hooks,
            home_region=self.batch.fleet.home_region(cluster),
        )
        acted_on = bool(work.carried()) or work.instance_id in observed.lease.slots
        policy = self.batch.fleet.settings.policy_for_observed(cluster.config, observed, acted_on=acted_on)
        context = reads.as_the_intent_needs(assess(work, observed, policy, now), self)
        return (self._with_pods(context, node) if node and reads.pods(context) else context.observed), policy

    def read_kubelet_lease(self, node: Node) -> KubeletLease | None:
        return self.located.cluster.api.kubelet_lease(node)

    def read_shifted_zones(self) -> frozenset[str]:
        """No answer means no shift, or that service's outage would stop all maintenance and undo."""
        asking = self._begin(self.batch.fleet.shifted_zones, self.located.cluster)
        wait_until(self.batch.now() + WORKLOAD_WAIT, [asking], self.batch.now)
        return self._answer(asking) or frozenset()

    def read_group(self, observed: Observed) -> Group | None:
        name = observed.last_known and observed.last_known.tags.get(GROUP_TAG)
        return AutoScaling(self.batch.fleet.aws).group(name) if name else None

    def read_other_drains(self) -> frozenset[str]:
        cordoned = self.located.cluster.api.all(
            Node, Node, fieldSelector="spec.unschedulable=true", resourceVersion=0
        )
        return frozenset(
            node.mark.instance_id for node in cordoned if node.mark and is_voluntary_work(node.mark)
        )

    def _with_ec2s_word(self, observed: Observed, now: datetime) -> Observed:
        work, locator = self.locator.work, self.locator
        try:
            if reads.instance_state(work, observed.node, now):
                observed = self._with_state(observed, now)
        except Failure as failure:
            if not locator.urgent:
                raise
            self.ec2_failure = failure
        if reads.launch_time(work, observed.node, now):
            locator.read_hints(briefly=True)
        return observed

    def _with_state(self, observed: Observed, now: datetime) -> Observed:
        work, instances = self.locator.work, self.locator.instances
        instance = instances.state(work.instance_id, briefly=self.locator.urgent)
        if instance is NoInstance.ABSENT and any(notice.kind is Kind.MISSING for notice in work.notices):
            instance = instances.ec2.by_explicit_id(work.instance_id)
        if isinstance(instance, Instance) and reads.scheduled_events(work, observed.node, now):
            observed = replace(
                observed, scheduled=instances.ec2.scheduled(now, instance.id).get(instance.id, ())
            )
        if isinstance(instance, Instance) and reads.status_checks(work, observed.node, now):
            observed = replace(
                observed, failed_checks=tuple(instances.ec2.failed_checks(instance.id).values())
            )
        return replace(observed, instance=instance)

    def _block_ends(self) -> dict[str, datetime]:
        """With no answer, the warning stands."""
        asking = self._begin(self.batch.fleet.block_ends)
        wait_until(self.batch.now() + PATIENCE, [asking], self.batch.now)
        return self._answer(asking) or {}

    def _with_pods(self, context: PlanContext, node: Node) -> Observed:
        cluster = self.located.cluster
        if (pods := self._pods(context, node)) is None:
            return context.observed
        context = replace(context, observed=replace(context.observed, pods=pods))
        replaceable, held = reads.workloads(context), reads.held_pods(context)
        namespaces = {pod.namespace for pod in (*replaceable, *held, *reads.left_to_karpenter(context))}
        wanted_by = self.batch.now() + _patience(context)
        # These begin first, because a read of a workload may wait for them.
        pdbs = {one: self._begin(cluster.workloads.pdbs, one) for one in namespaces}
        is_held = partial(reads.may_be_held, context, lambda namespace: pdbs[namespace].result())
        workloads = {
            key: self._begin(cluster.workloads.read, key, here, is_held, context.work.in_storm)
            for key, here in by_replica_set(_in_turn(replaceable)).items()
        }
        pdb_pods = [self._begin(cluster.workloads.pods_under_the_pdbs_of, held)] if held else []
        if context.has_begun_draining and context.is_draining:
            self._check_that_it_is_still(node)

        begun: list[Future[Any]] = [*workloads.values(), *pdbs.values(), *pdb_pods]
        wait_until(wanted_by, begun, self.batch.now)
        answered = {key: self._answer(one) for key, one in workloads.items() if one.done()}
        if unread := frozenset(workloads.keys() - answered):
            self.batch.telemetry.side_effect_failed(Failure(f"{len(unread)} workloads were not read in time"))
        return replace(
            context.observed,
            workloads={key: found for key, found in answered.items() if found},
            unread_workloads=unread,
            pdbs=self._all_of(pdbs.values()),
            pdb_pods=self._answer(pdb_pods[0]) if pdb_pods else None,
        )

    def _pods(self, context: PlanContext, node: Node) -> tuple[Pod, ...] | None:
        api = self.located.cluster.api
        if reads.pods_are_optional(context):
            listing = self._begin(lambda: api.pods_on(node, cached=True))
            wait_until(self.batch.now() + PATIENCE, [listing], self.batch.now)
            return self._answer(listing)
        # A stale pod is harmless, since each write names a UID or a version. A stale "no pods" would end the
        # drain, or leave a pod released.
        is_cut_short = context.phase is Phase.DRAINING and not context.is_draining
        pods = api.pods_on(node, cached=not (is_cut_short or replacement.is_due(context)))
        if reads.pods_again(replace(context, observed=replace(context.observed, pods=pods))):
            return api.pods_on(node, cached=False)
        return pods

    def _check_that_it_is_still(self, node: Node) -> None:
        """Pods name their Node only by its name, which a replacement can take."""
        still = self.located.cluster.api.get(Node, node.name)
        if not still or still.uid != node.uid:
            raise Conflict(f"{self.located.cluster.name}: Node {node.name} was replaced")

    def _begin(self, read: Callable[..., T], *arguments: Any) -> Future[T]:
        begun = self.batch.lanes[self.located.cluster.name].reads.submit(read, *arguments)
        self._begun.append(begun)
        return begun

    def _all_of(self, lists: Iterable[Future[tuple[T, ...]]]) -> tuple[T, ...] | None:
        answers = [self._answer(one) for one in lists]
        return None if None in answers else tuple(item for some in answers for item in some or ())

    def _answer(self, read: Future[T]) -> T | None:
        """None for one that failed or is slow. The plan goes on without it, and says so."""
        try:
            return read.result(timeout=0)
        except (Failure, TimeoutError) as problem:
            self.batch.telemetry.side_effect_failed(
                problem if str(problem) else Failure("a read was too slow")
            )
            return None


def _in_turn(pods: list[Pod]) -> list[Pod]:
    """There may be time to read only some owners. Each pass tries others, and a released pod's can wait."""
    return sorted(random.sample(pods, len(pods)), key=is_released)


def _patience(context: PlanContext) -> timedelta:
    left = (context.intent.terms.deadline - context.now) / 4 if context.intent else WORKLOAD_WAIT
    return min(WORKLOAD_WAIT if context.has_begun_draining else PATIENCE, max(left, PATIENCE / 2))
