"""One instance's way through a batch: locate, then observe, plan, apply and report until the plan holds."""

from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any

from nodetender.consumer import report
from nodetender.consumer.apply import Applier, retry_on_conflict
from nodetender.consumer.batch import Batch
from nodetender.consumer.machines import tend_machines
from nodetender.consumer.observe import Observer
from nodetender.consumer.uncovered import seeming_node
from nodetender.core import reads
from nodetender.core.hand_on import follow_up, why_redelivered
from nodetender.core.model.actions import Heartbeat, Write
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook
from nodetender.core.model.objects import Lease
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import Work
from nodetender.core.model.result import Applied, Requeue, Result
from nodetender.core.plan import plan
from nodetender.core.rules import left_alone
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.locator import Located, Locator, ScanDue

PASS_TIME = timedelta(seconds=17)  # that must be left of the invocation, to make a follow-up's pass in place


class Reconciler:
    def __init__(self, batch: Batch, work: Work, since: datetime) -> None:
        self._batch, self._work = batch, work
        self._locator = Locator(batch.fleet, batch.instances, work, since, work.is_urgent(batch.now()))
        self._reporter = report.Reporter(batch, work)
        self._located: Located | None = None
        self._lease: Future[Lease] | None = None
        self._result: Result | None = None  # of the latest pass
        self._mode = Mode.ACT
        self._ended_hooks: frozenset[Hook] = frozenset()
        self._failures: list[Failure] = []
        self._ec2_failure: Failure | None = None  # that a live notice went ahead without
        self._in_place: Requeue | None = None  # a follow-up that is due at once
        self.made_progress = False

    def run(self) -> dict[str, Failure]:
        """Gives the messages that must be delivered again."""
        work, is_ours = self._work, False
        # Machines may be in another cluster than the Node, and one cluster's trouble stays its own.
        for tend in (self._tend_node, self._tend_machines):
            try:
                is_ours |= tend()
            except Failure as failure:
                self._failures.append(failure)
        if self._failures:
            why = "a call failed, so the message will come again"
            self._reporter.log(self._located, Result(why), "failed", error=self._failures[0])
            return dict.fromkeys(work.requests, self._failures[0])
        if not (is_ours or self._ec2_failure):
            self._reporter.foreign(sorted(self._locator.unanswered))
        self._tell_if_uncovered()
        return self._unproven() | (self._follow_up_in_place(self._in_place) if self._in_place else {})

    def _unproven(self) -> dict[str, Failure]:
        """A live notice went ahead without EC2. The other messages needed its answer."""
        if not (failure := self._ec2_failure):
            return {}
        now, requests = self._batch.now(), self._work.requests.items()
        return {id: failure for id, request in requests if not Work({id: request}).is_urgent(now)}

    def _tend_node(self) -> bool:
        """The Node, with its NodeClaims, pods and hooks. False if the instance has none."""
        work, expected = self._work, self._locator.expected_cluster if self._work.place else None
        if expected and work.only_brings_events:
            self._reporter.post_carried_events(expected)
            return True
        if expected:  # on a slow API server, each read in a row costs the pods seconds
            self._lease = self._batch.lanes[expected.name].reads.submit(expected.lease)
        try:
            return self._locate_and_reconcile()
        except Failure as failure:
            if not self._keep_hooks_waiting(failure):
                raise
            return True

    def _locate_and_reconcile(self) -> bool:
        found = self._locator.locate()
        if isinstance(found, ScanDue):
            self._result = plan(self._work, Observed(scan_due=found.at), Policy(), self._batch.now())
            self._reporter.log(None, self._result, "waiting")
            self._send(self._result.requeue)
        elif found:
            self._located = found
            try:
                retry_on_conflict(self._pass)
            finally:
                # What was written before a failure stays written, and a redelivery would not report it.
                self._reporter.finish(self._located)
            self._reporter.post_carried_events(found.cluster)
        return bool(found)

    def _pass(self, again: bool) -> bool:
        """Whether its plan held."""
        assert self._located
        self._located = located = self._locator.again(self._located) if again else self._located
        # A read of the Lease that still waits for a thread is made here instead.
        ahead = None if again or not self._lease or self._lease.cancel() else self._lease
        lease = ahead.result() if ahead else located.cluster.lease(fresh=again)
        observer = Observer(self._batch, self._locator, located)
        observed, policy = observer.observe(self._ended_hooks, lease)
        self._mode, self._ec2_failure = (
            Mode.IGNORE if left_alone(observed, policy) else policy.mode,
            observer.ec2_failure,
        )
        self._result = result = plan(self._work, observed, policy, self._batch.now())

        applier = Applier(self._batch, located.cluster, self._work, result)
        # Urgent work is handed on in time, whatever calls are still out.
        is_slow = result.hand_on_by and not applier.run(min(result.hand_on_by, self._batch.answers_by))
        if is_handed_on := bool(is_slow) and not applier.applied.is_stale:
            self._send(follow_up(self._work, result, applier.applied, self._batch.now()))
        applied = applier.finish()
        self._reporter.record(located, result, applied, observed, policy)

        self._ended_hooks |= applied.ended_hooks
        self.made_progress |= any(not isinstance(write, Heartbeat) for write in applied.done(Write))
        if not (is_handed_on or applied.is_stale):
            self._hand_on(result, applied)
        return is_handed_on or not applied.is_stale

    def _hand_on(self, result: Result, applied: Applied) -> None:
        if why := why_redelivered(result, applied):
            raise Failure(why)
        now = self._batch.now()
        if (requeue := follow_up(self._work, result, applied, now)) and requeue.carries_events:
            requeue = requeue.carrying(announcements=self._reporter.take_events())
        if requeue and requeue.in_place and self._batch.stop_at - now >= PASS_TIME:
            self._in_place = requeue
        else:
            self._send(requeue)

    def _follow_up_in_place(self, requeue: Requeue) -> dict[str, Failure]:
        """If it fails, the messages come again, and they own the requeue."""
        request = requeue.request.model_copy(update=self._place())
        work = Work({self._work.message_id: request}, is_alone=True)
        failures = Reconciler(self._batch, work, self._locator.since).run()
        return {id: failure for failure in failures.values() for id in self._work.requests}

    def _keep_hooks_waiting(self, failure: Failure) -> bool:
        """A hook's heartbeats need no cluster. False if there is none to keep."""
        work, batch = self._work, self._batch
        cluster = self._located.cluster if self._located else self._locator.expected_cluster
        if not (cluster and (hooks := reads.hooks(work, None))) or self._result:
            return False
        observed = Observed(is_unreachable=True, heartbeat_timeouts=batch.heartbeat_timeouts.of(hooks))
        result = plan(work, observed, self._most_patient_policy(cluster), batch.now())
        applied = Applier(batch, cluster, work, result).finish()
        if applied.is_stale or not result.requeue:
            return False
        self._result = result
        self._reporter.log(self._located, result, "waiting", applied, error=failure)
        self._send(follow_up(work, result, applied, batch.now()))
        return True

    def _most_patient_policy(self, cluster: LiveCluster) -> Policy:
        """The Node's labels, which choose its policy, cannot be read."""
        policies = self._batch.fleet.settings.policies_in(cluster.config)
        return max(policies, key=lambda policy: (policy.mode is Mode.ACT, policy.hook_timeout))

    def _tell_if_uncovered(self) -> None:
        located, instance = self._located, self._locator.instance
        has_hook = any(notice.kind is Kind.HOOK for notice in self._work.notices)
        if not (has_hook and instance) or (located and (located.node or located.claims)):
            return
        if seeming := seeming_node(
            self._batch.fleet, instance, located.cluster if located else None, self._batch.now()
        ):
            # Where the hook is not answered, as in a dry run, the sweep brings it again each minute.
            self._reporter.uncovered(seeming, notifies=self._mode is Mode.ACT)

    def _tend_machines(self) -> bool:
        if not self._work.state_changes or self._mode is Mode.IGNORE or self._ec2_failure:
            return False
        is_ours, requeue = tend_machines(self._batch, self._locator, self._located, self._mode, self._result)
        if not self._failures:  # a failed message is redelivered, and needs no follow-up
            self._send(requeue)
        return is_ours

    def _send(self, requeue: Requeue | None) -> None:
        """Says where the objects were, so that whichever container gets it need not search."""
        if not requeue:
            return
        if not requeue.request.since:  # one that has its own `since` asks for a new search
            requeue = requeue.carrying(since=self._locator.since, **self._place())
        self._batch.follow_ups.put(requeue)

    def _place(self) -> dict[str, Any]:
        located, earlier = self._located, self._work.place
        place: dict[str, Any] = earlier.model_dump(include={"cluster", "node", "claims"}) if earlier else {}
        if located and located.node:
            place |= {"cluster": located.cluster.name, "node": located.node.name}
        if located and located.claims:
            place |= {"cluster": located.cluster.name, "claims": tuple(one.name for one in located.claims)}
        return place
