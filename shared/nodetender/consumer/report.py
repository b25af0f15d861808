"""Report: the decision log, metrics, Kubernetes Events and notifications. None of them can fail the work."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from nodetender import metrics
from nodetender.aws.notifier import Notification
from nodetender.clock import wait_until
from nodetender.consumer.batch import Batch
from nodetender.core import wording
from nodetender.core.events import Parsed
from nodetender.core.forecast import forecast
from nodetender.core.mode import is_dry_run
from nodetender.core.model.actions import (
    Blocked,
    Finished,
    PatchNode,
    PodWrite,
    PostEvent,
    Report,
    Started,
    Write,
)
from nodetender.core.model.mark import Addition
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import KubeEvent, Work
from nodetender.core.model.result import PATIENCE, Applied, Result, RunMode
from nodetender.core.steps.verdicts import belongs_to_the_node
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.locator import Located
from nodetender.locate.workloads import with_pods
from nodetender.telemetry import Telemetry

# A decision's keys are a documented contract. These are their values where there is nothing to say.
_DECISION: dict[str, Any] = {
    "notices": [],
    "evidence": "",
    "rule": "none",
    "actions": [],
    "pods": [],
    "blocked": {},
    "outcome": "nothing",
    "mode": "act",
}
_POOL_LABELS = (
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
)
_CAPACITY_LABELS = ("karpenter.sh/capacity-type", "eks.amazonaws.com/capacityType")


class Reporter:
    """For one instance in one batch. A plan that is made again may repeat a report, which counts once."""

    def __init__(self, batch: Batch, work: Work) -> None:
        self._batch, self._telemetry, self._work = batch, batch.telemetry, work
        self._events: list[KubeEvent] = []
        self._carried_events = work.events
        self._milestones: dict[type[Report], Report] = {}
        self._is_dry_run = False

    def record(
        self, located: Located, result: Result, applied: Applied, observed: Observed, policy: Policy
    ) -> None:
        """Logs a Node's pass, and keeps its reports for `finish`."""
        self._is_dry_run = is_dry_run(result)
        self._events += [posted.event for posted in applied.done(PostEvent)]
        self._milestones |= {
            type(one): one for kind in (Started, Blocked, Finished) for one in applied.done(kind)
        }
        if observed.node and observed.node.mark_is_unreadable:
            self._telemetry.count(metrics.DAMAGED_MARKS)
        more: dict[str, Any] = {}
        if any(Addition.FENCE in patch.adds for patch in applied.done(PatchNode)):
            more["pods_left"] = [pod.key for pod in observed.pods or () if not belongs_to_the_node(pod)]
        if result.mode is RunMode.DRY_RUN and applied.done(Started):
            more["fates"] = self._fates(located, result, observed, policy)
        self.log_pass(located, result, applied, more)

    def log_pass(
        self, located: Located, result: Result, applied: Applied, more: dict[str, Any] | None = None
    ) -> None:
        """With what was really done of it."""
        for write, why in applied.failed.items():
            if write.best_effort or result.if_unfinished:
                self._telemetry.side_effect_failed(Failure(why))
        if applied.done(Write):
            self.log(located, result, "dry-run" if is_dry_run(result) else "done", applied, more=more)
        elif not applied.is_stale:
            self.log(located, result, "failed" if applied.failed else "nothing", applied, more=more)

    def _fates(
        self, located: Located, result: Result, observed: Observed, policy: Policy
    ) -> list[dict[str, Any]]:
        """A dry run has only this pass, so what would have become of each pod is foretold."""
        try:
            observed = with_pods(observed, located.cluster.api, located.cluster.workloads)
        except Failure as failure:
            self._telemetry.side_effect_failed(failure)
            return []
        foreseen = forecast(self._work.instance_id, result.reasons, observed, policy, self._batch.now())
        return list(map(asdict, foreseen.fates))

    def take_events(self) -> tuple[KubeEvent, ...]:
        """For a follow-up to post. Not the pods', since a hundred on each Node would be too much for SQS."""
        taken = (*self._carried_events, *(event for event in self._events if event.kind != "Pod"))
        self._carried_events, self._events = (), [event for event in self._events if event.kind == "Pod"]
        return tuple(dict.fromkeys(taken))

    def finish(self, located: Located) -> None:
        for milestone in self._milestones.values():
            if isinstance(milestone, Started):
                self._started(located, milestone)
            elif isinstance(milestone, Finished) and not self._is_dry_run:
                self._finished(located, milestone)
            elif isinstance(milestone, Blocked) and not self._is_dry_run:
                self._blocked(located, milestone)
        self._post(located.cluster, self._events, dry_run=self._is_dry_run)
        self._milestones, self._events = {}, []

    def post_carried_events(self, cluster: LiveCluster) -> None:
        self._post(cluster, self._carried_events)

    def uncovered(self, seeming: Located, *, notifies: bool) -> None:
        text = (
            f"Auto Scaling ends {self._work.instance_id} undrained. It seems to be {self._where(seeming)}, "
            "whose provider ID does not name it. Run `nodetender doctor`."
        )
        self._telemetry.count(metrics.UNCOVERED_NODES)
        self.log(seeming, Result("its Node is not covered"), "nothing", error=Failure(text))
        if notifies:
            detail = self._subject(seeming) | {"reason": "hook", "text": text}
            self._batch.notifications.append(Notification("Node Not Covered", {"schema": 1, **detail}))

    def foreign(self, unanswered: Sequence[str]) -> None:
        why = "the instance is in none of our clusters"
        if unanswered:
            why += f" that answered; if it is in {', '.join(unanswered)}, the sweep will find it"
        self._telemetry.count(metrics.FOREIGN, value=len(self._work.requests))
        self.log(None, Result(why), "foreign")

    def log(
        self,
        located: Located | None,
        result: Result,
        outcome: str,
        applied: Applied | None = None,
        error: Exception | None = None,
        more: dict[str, Any] | None = None,
    ) -> None:
        work, applied = self._work, applied or Applied()
        event_ids = (notice.event_id for notice in (*work.notices, *result.reasons) if notice.event_id)
        line = self._subject(located) | {
            "event_id": next(event_ids, work.message_id),
            "notices": [notice.kind for notice in work.notices],
            "evidence": result.evidence,
            "rule": result.rule,
            "why": result.why,
            "actions": [str(write) for write in applied.done(Write)],
            "pods": list(dict.fromkeys(write.pod.key for write in applied.done(PodWrite))),
            "blocked": applied.refused,
            "outcome": outcome,
            "mode": result.mode,
            "look_at": result.next_pass and result.next_pass.isoformat(timespec="seconds"),
            "requeue": result.requeue and result.requeue.cause,
            "verdicts": result.verdicts,
            "not_done": (not_done := {str(write): why for write, why in applied.not_done.items()}),
            "error": str(error) if error else next(iter(applied.failed.values()), None),
        }
        log = self._telemetry.log.warning if error or not_done else self._telemetry.log.info
        log("decision", extra=line | (more or {}))

    def _started(self, located: Located, started: Started) -> None:
        reason, cluster = started.reason, located.cluster.name
        if self._is_dry_run:
            self._telemetry.count(metrics.DRY_RUNS, cluster, reason.kind)
            return
        self._telemetry.count(
            metrics.DISRUPTIONS, cluster, reason.kind, _pool(located), _capacity_type(located)
        )
        if not started.voluntary:
            seconds = max(0, (self._batch.now() - reason.time).total_seconds())
            self._telemetry.count(metrics.TIME_TO_ACTION, value=seconds * 1000)
        detail = {
            "reason": reason.kind,
            "event_id": reason.event_id,
            "deadline": reason.deadline and reason.deadline.isoformat(),
            "text": f"Started on {self._where(located)}: {wording.describe(reason)}",
        }
        self._tell(located, "started", "Disruption Started", detail)

    def _finished(self, located: Located, finished: Finished) -> None:
        self._telemetry.count(metrics.OUTCOMES, located.cluster.name, _pool(located), finished.result)
        detail = {
            "result": finished.result,
            "reason": finished.reason.kind,
            "event_id": finished.reason.event_id,
            "evicted": finished.evicted,
            "blocked": finished.blocked,
            "deleted": finished.deleted,
            "stayed": finished.stayed,
            "seconds_left": finished.seconds_left,
            "text": f"Finished with {self._where(located)} ({wording.describe(finished.reason)}): "
            f"{wording.outcome_in_words(finished)}",
        }
        self._tell(located, "outcome", "Disruption Finished", detail)

    def _blocked(self, located: Located, blocked: Blocked) -> None:
        detail = {
            "reason": blocked.reason.kind,
            "event_id": blocked.reason.event_id,
            "blocked": blocked.pods,
            "since": blocked.since.isoformat(),
            "text": f"{self._where(located)}: {wording.blockage_in_words(blocked)}",
        }
        detail_type = "Drain Unblocked" if blocked.has_ended else "Drain Blocked"
        self._tell(located, detail_type.lower(), detail_type, detail)

    def _tell(self, located: Located, message: str, detail_type: str, detail: dict[str, Any]) -> None:
        node_kind = {"node_pool": _pool(located), "capacity_type": _capacity_type(located)}
        detail = self._subject(located) | node_kind | detail
        self._telemetry.log.info(message, extra=detail)
        self._batch.notifications.append(Notification(detail_type, {"schema": 1, **detail}))

    def _post(self, cluster: LiveCluster, events: Iterable[KubeEvent], *, dry_run: bool = False) -> None:
        def post(event: KubeEvent) -> None:
            # The name follows from the content, so a duplicate message posts no second Event.
            digest = hashlib.sha256(f"{event.uid} {event.reason} {event.time}".encode()).hexdigest()[:16]
            try:
                cluster.api.announce(event, f"{event.name[:200].rstrip('.-')}.{digest}", dry_run=dry_run)
            except Failure as failure:
                self._telemetry.side_effect_failed(failure)

        lane, now = self._batch.lanes[cluster.name].reads, self._batch.now
        # Events that hang must not hold a container, nor fail their messages.
        wait_until(
            min(now() + PATIENCE, self._batch.answers_by),
            [lane.submit(post, one) for one in dict.fromkeys(events)],
            now,
        )

    def _subject(self, located: Located | None) -> dict[str, Any]:
        place = self._work.place
        return {
            "instance": self._work.instance_id,
            "cluster": located.cluster.name if located else place and place.cluster,
            "node": located.node.name if located and located.node else place and place.node,
        }

    def _where(self, located: Located) -> str:
        return f"{self._subject(located)['node'] or self._work.instance_id} in {located.cluster.name}"


def log_passed_over(telemetry: Telemetry, parsed: Parsed) -> None:
    why = f"this {parsed.kind} event is not one that we act on"
    if parsed.capacity_block:
        why = f"EC2 lists no instance in {parsed.capacity_block}, or does not say that it is about to end"
    telemetry.log.info("decision", extra=_DECISION | {"event_id": parsed.event_id, "why": why})


def _pool(located: Located) -> str:
    return _label(located, _POOL_LABELS)


def _capacity_type(located: Located) -> str:
    return _label(located, _CAPACITY_LABELS).lower().replace("_", "-")


def _label(located: Located, keys: Sequence[str]) -> str:
    objects = (*located.claims, *([located.node] if located.node else ()))
    return next((found.labels[key] for key in keys for found in objects if found.labels.get(key)), "none")
