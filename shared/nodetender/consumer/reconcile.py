"""One instance's way through a batch: locate, then observe, plan, apply and report until the plan holds."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from nodetender import metrics
from nodetender.consumer import report
from nodetender.consumer.apply import apply, retry_on_conflict
from nodetender.consumer.batch import Batch
from nodetender.consumer.machines import tend_machines
from nodetender.consumer.observe import observe
from nodetender.core.model.notices import Hook
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import Work
from nodetender.core.model.result import Applied, Requeue, Result
from nodetender.core.plan import plan
from nodetender.core.requeue import why_redelivered, with_answers
from nodetender.core.rules import left_alone
from nodetender.errors import Failure
from nodetender.locate.locator import Located, Locator, ScanDue


class Reconciler:
    def __init__(self, batch: Batch, work: Work, since: datetime) -> None:
        self._batch, self._work = batch, work
        self._locator = Locator(batch.fleet, batch.instances, work, since, work.is_urgent(batch.now()))
        self._reporter = report.Reporter(batch, work)
        self._located: Located | None = None
        self._result: Result | None = None  # of the latest pass
        self._mode = Mode.ACT
        self._failures: list[Failure] = []
        self._ended_hooks: frozenset[Hook] = frozenset()
        self._ec2_failure: Failure | None = None  # that a live notice went ahead without

    def run(self) -> dict[str, Failure]:
        """Gives the messages that must be delivered again."""
        work, failures = self._work, self._failures
        is_ours = False
        # Machines may be in another cluster than the Node, and one cluster's trouble stays its own.
        for tend in (self._tend_node, self._tend_machines):
            try:
                is_ours |= tend()
            except Failure as failure:
                failures.append(failure)
        if failures:
            why = "a call failed, so the message will come again"
            self._reporter.log(self._located, Result(why), "failed", error=failures[0])
            return dict.fromkeys(work.requests, failures[0])
        if self._ec2_failure:
            now = self._batch.now()
            unproven = [id for id, request in work.requests.items() if not Work({id: request}).is_urgent(now)]
            return dict.fromkeys(unproven, self._ec2_failure)
        if not is_ours:
            self._reporter.foreign(sorted(self._locator.unanswered))
        return {}

    def _tend_node(self) -> bool:
        """The Node, with its NodeClaims, pods and hooks. False if the instance has none."""
        work = self._work
        if work.only_brings_events:
            self._reporter.post_carried_events(
                self._batch.fleet.clusters[str(work.place and work.place.cluster)]
            )
            return True
        found = self._locator.locate()
        if isinstance(found, ScanDue):
            self._result = plan(work, Observed(scan_due=found.at), Policy(), self._batch.now())
            self._reporter.log(None, self._result, "waiting")
            self._send(self._result.requeue)
        elif found:
            self._located = found
            try:
                self._hand_on(retry_on_conflict(self._pass))
            finally:
                # What was written before a failure stays written, and a redelivery would not report it.
                self._reporter.finish(self._located)
            self._reporter.post_carried_events(found.cluster)
        return bool(found)

    def _pass(self, again: bool) -> Applied:
        assert self._located
        work, batch = self._work, self._batch
        self._located = located = self._locator.again(self._located) if again else self._located
        observed, self._ec2_failure = observe(self._locator, located, batch.now())
        acted_on = bool(work.carried()) or work.instance_id in observed.lease.slots
        policy = batch.fleet.settings.policy_for_observed(located.cluster.config, observed, acted_on=acted_on)
        self._mode = Mode.IGNORE if left_alone(observed, policy) else policy.mode

        self._result = plan(work, replace(observed, ended_hooks=self._ended_hooks), policy, batch.now())
        applied = apply(batch, located.cluster, work.instance_id, self._result)
        self._reporter.record(located, self._result, applied)

        self._ended_hooks |= applied.ended_hooks
        if observed.node and observed.node.mark_is_unreadable:
            batch.telemetry.count(metrics.DAMAGED_MARKS)
        return applied

    def _hand_on(self, applied: Applied) -> None:
        assert self._result
        if why := why_redelivered(applied):
            raise Failure(why)
        if (requeue := self._result.requeue) and requeue.carries_events:
            requeue = requeue.carrying(announcements=self._reporter.take_events())
        self._send(requeue and with_answers(requeue, applied))

    def _tend_machines(self) -> bool:
        if not self._work.state_changes or self._mode is Mode.IGNORE or self._ec2_failure:
            return False
        is_ours, requeue = tend_machines(self._batch, self._locator, self._located, self._mode, self._result)
        if not self._failures:  # or else the message itself comes again
            self._send(requeue)
        return is_ours

    def _send(self, requeue: Requeue | None) -> None:
        """Says where the objects were, so that whichever container gets it need not search."""
        if not requeue:
            return
        if not requeue.request.since:  # or else it asks for a new search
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
