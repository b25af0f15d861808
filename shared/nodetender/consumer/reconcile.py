"""One instance's way through a batch: find, observe, plan, apply, report."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from nodetender import metrics
from nodetender.consumer import report
from nodetender.consumer.apply import Applier, HookEnded, retry_on_conflict
from nodetender.consumer.batch import Batch
from nodetender.consumer.machines import tend_machines
from nodetender.consumer.observe import observe
from nodetender.core.believe import current_state, doubts
from nodetender.core.model.actions import Decision
from nodetender.core.model.notices import STATES, UP, WARNINGS, Hook
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Mode
from nodetender.core.model.requests import EVICTION_DELAY, POLL, FollowUp, Request, Work
from nodetender.core.plan import plan
from nodetender.core.rules import left_alone
from nodetender.errors import Failure
from nodetender.locate.index import NotYet
from nodetender.locate.locator import Located, Locator, ScanDue

JOIN_POLL = timedelta(seconds=10)


class Reconciler:
    def __init__(self, batch: Batch, work: Work, since: datetime) -> None:
        self._batch, self._work = batch, work
        self._locator = Locator(batch.fleet, batch.instances, work, since, work.is_urgent(batch.now()))
        self._state_changes = tuple(notice for notice in work.notices if notice.kind in STATES)
        self._located: Located | None = None
        self._mode, self._paused = Mode.ACT, False
        self._ended_hooks: frozenset[Hook] = frozenset()
        self._ec2_failure: Failure | None = None  # that a live notice went ahead without

    def run(self) -> dict[str, Failure]:
        """Gives the messages that must be delivered again."""
        work, now = self._work, self._batch.now()
        node_problem = machine_problem = None
        has_machine = False
        try:
            self._tend_node()
        except (Failure, NotYet) as problem:
            node_problem = problem
        # Machines may be in another cluster, and one cluster's trouble stays its own.
        try:
            if self._state_changes and self._mode is not Mode.IGNORE and not self._ec2_failure:
                has_machine = tend_machines(
                    self._batch, self._locator, self._located, self._mode, paused=self._paused
                )
        except (Failure, NotYet) as problem:
            machine_problem = problem

        for failure in (node_problem, machine_problem):
            if isinstance(failure, Failure):
                self._log("a call failed, so the message will come again", "failed", failure)
                return dict.fromkeys(work.requests, failure)
        if isinstance(node_problem, NotYet):
            self._log("only a scan can find its objects, and the next is not due yet", "waiting")
            self._after_the_scan(node_problem, notices=work.notices, mark=work.carried())
        elif isinstance(machine_problem, NotYet):
            self._after_the_scan(machine_problem, notices=self._state_changes)
        elif self._ec2_failure:
            unproven = [id for id, request in work.requests.items() if not Work({id: request}).is_urgent(now)]
            return dict.fromkeys(unproven, self._ec2_failure)
        elif not (self._located or has_machine):
            self._report_foreign()
        elif self._mode is Mode.ACT:
            self._look_again_if_in_doubt(now)
            self._look_again_if_yet_to_join(now)
        return {}

    def _tend_node(self) -> None:
        """The Node, with its NodeClaims, pods and hooks."""
        work, batch = self._work, self._batch
        if work.place and not (work.notices or work.carried() or work.swept):
            self._located = Located(batch.fleet.clusters[str(work.place.cluster)])  # it only brings Events
        elif isinstance(located := self._locator.locate(), ScanDue):
            raise NotYet(located.at)
        elif located:
            self._located, applier = located, Applier(batch, located.cluster, work.instance_id)
            try:
                follow_up = retry_on_conflict(lambda again: self._look(applier, again))
            finally:
                # What was written before a failure stays written, and a redelivery would not report it.
                report.milestones(batch, work, located, applier)
            self._hand_on(applier, follow_up)
        if self._located:
            put_off = (event for request in work.requests.values() for event in request.announcements)
            report.post_events(batch.telemetry, self._located.cluster, put_off)

    def _look(self, applier: Applier, again: bool) -> FollowUp | None:
        assert self._located
        work, batch = self._work, self._batch
        self._located = located = self._locator.again(self._located) if again else self._located
        observed, self._ec2_failure = observe(self._locator, located, batch.now())
        acted_on = bool(work.carried()) or work.instance_id in observed.lease.slots
        policy = batch.fleet.settings.policy_for_observed(located.cluster.config, observed, acted_on=acted_on)
        decision = plan(work, replace(observed, ended_hooks=self._ended_hooks), policy, batch.now())

        self._mode = Mode.IGNORE if left_alone(observed, policy) else policy.mode
        self._paused = observed.lease.paused
        if observed.node and observed.node.mark_is_unreadable:
            batch.telemetry.count(metrics.DAMAGED_MARKS)
        try:
            with report.logging_decision(batch.telemetry, work, located, decision, applier):
                applier.run(decision.actions, dry_run=policy.mode is Mode.DRY_RUN, paused=self._paused)
        except HookEnded as news:
            self._ended_hooks |= {news.hook}
            raise
        return applier.follow_up(decision, work, located.node)

    def _hand_on(self, applier: Applier, follow_up: FollowUp | None) -> None:
        now, events = self._batch.now(), tuple(applier.announcements)
        # In a storm, posting Events now would hold up the next Node's cordon.
        put_off = events and not applier.is_dry_run and any(one.is_live(now) for one in self._work.notices)
        if put_off and follow_up and follow_up.at <= now + POLL:
            follow_up = follow_up.carrying(announcements=events)
        elif put_off:
            self._look_again(now + EVICTION_DELAY, announcements=events)
        if follow_up:
            self._send(follow_up)
        if not put_off:
            report.post_events(self._batch.telemetry, applier.cluster, events, dry_run=applier.is_dry_run)

    def _look_again_if_in_doubt(self, now: datetime) -> None:
        if not self._state_changes:
            return
        observed = Observed(self._batch.instances.hints(self._work.instance_id))
        state, _ = current_state(self._state_changes, observed, now)
        if doubted := doubts(self._state_changes, state, now):
            self._look_again(now + POLL, notices=doubted)

    def _look_again_if_yet_to_join(self, now: datetime) -> None:
        """An instance can be warned while it boots, and the sweep cannot recover a warning."""
        then = now + JOIN_POLL
        warnings = tuple(one for one in self._work.notices if one.kind in WARNINGS and one.is_live(then))
        # While paused, another follow-up carries them.
        if not warnings or not self._located or self._located.node or self._paused:
            return
        self._locator.read_hints(briefly=True)
        if (instance := self._locator.instance) and instance.state in UP:
            request = Request.about(instance.id, notices=warnings, since=then)
            self._batch.follow_ups.put(FollowUp(request, then, urgent=True))

    def _after_the_scan(self, wait: NotYet, **unfinished: Any) -> None:
        request = Request.about(self._work.instance_id, swept=self._work.swept, **unfinished)
        self._send(FollowUp(request, wait.at, urgent=self._locator.urgent))

    def _look_again(self, at: datetime, **content: Any) -> None:
        self._send(FollowUp(Request.about(self._work.instance_id, **content), at))

    def _send(self, follow_up: FollowUp) -> None:
        """Says where the objects were, so that whichever container gets it need not search."""
        located, earlier = self._located, self._work.place
        place: dict[str, Any] = earlier.model_dump(include={"cluster", "node", "claims"}) if earlier else {}
        if located and located.node:
            place |= {"cluster": located.cluster.name, "node": located.node.name}
        if located and located.claims:
            place |= {
                "cluster": located.cluster.name,
                "claims": tuple(claim.name for claim in located.claims),
            }
        self._batch.follow_ups.put(follow_up.carrying(since=self._locator.since, **place))

    def _report_foreign(self) -> None:
        why = "the instance is in none of our clusters"
        if unanswered := ", ".join(sorted(self._locator.unanswered)):
            why += f" that answered; if it is in {unanswered}, the sweep will find it"
        self._batch.telemetry.count(metrics.FOREIGN, value=len(self._work.requests))
        self._log(why, "foreign")

    def _log(self, why: str, outcome: str, error: Failure | None = None) -> None:
        report.log_decision(
            self._batch.telemetry, self._work, self._located, Decision(why), outcome, error=error
        )
