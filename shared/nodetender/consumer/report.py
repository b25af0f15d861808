"""Report: the decision log, metrics, Kubernetes Events and notifications. None of them can fail the work."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from nodetender import metrics
from nodetender.aws.notifier import Notification
from nodetender.consumer.apply import Applier
from nodetender.consumer.batch import Batch
from nodetender.core import wording
from nodetender.core.events import Parsed
from nodetender.core.model.actions import Decision, Delete, Evict
from nodetender.core.model.objects import Pod
from nodetender.core.model.requests import KubeEvent, Work
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.locator import Located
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


@contextmanager
def logging_decision(
    telemetry: Telemetry, work: Work, located: Located, decision: Decision, applier: Applier
) -> Iterator[None]:
    """Logs the decision with what was really done of it, unless it failed before doing anything."""
    ran_through = False
    try:
        yield
        ran_through = True
    finally:
        if ran_through or applier.done:
            outcome = "nothing" if not applier.done else "dry-run" if applier.is_dry_run else "done"
            log_decision(telemetry, work, located, decision, outcome, applier)


def log_decision(
    telemetry: Telemetry,
    work: Work,
    located: Located | None,
    decision: Decision,
    outcome: str,
    applier: Applier | None = None,
    error: Exception | None = None,
) -> None:
    done = applier.done if applier else []
    touched = [one.target for one in done if isinstance(one, Delete)] + [
        one.pod for one in done if isinstance(one, Evict)
    ]
    event_ids = (notice.event_id for notice in (*work.notices, *decision.reasons) if notice.event_id)
    line = _DECISION | _subject(work, located)
    line |= {
        "event_id": next(event_ids, work.message_id),
        "notices": [notice.kind for notice in work.notices],
        "evidence": decision.evidence,
        "rule": decision.rule,
        "why": decision.why,
        "actions": [str(action) for action in done],
        "pods": [pod.key for pod in touched if isinstance(pod, Pod)],
        "outcome": outcome,
        "look_at": decision.requeue_at and decision.requeue_at.isoformat(timespec="seconds"),
        "error": error and str(error),
    }
    if applier:
        line |= {"blocked": applier.blocked, "mode": applier.mode}
    (telemetry.log.warning if error else telemetry.log.info)("decision", extra=line)


def log_passed_over(telemetry: Telemetry, parsed: Parsed) -> None:
    why = f"this {parsed.kind} event is not one that we act on"
    telemetry.log.info("decision", extra=_DECISION | {"event_id": parsed.event_id, "why": why})


def milestones(batch: Batch, work: Work, located: Located, applier: Applier) -> None:
    """Counts, logs and notifies an instance's start and its outcome."""
    telemetry, now = batch.telemetry, batch.now()
    cluster, started, finished = located.cluster.name, applier.started, applier.finished
    if applier.is_dry_run:
        if started:
            telemetry.count(metrics.DRY_RUNS, cluster, started.reason.kind)
        return
    pool, capacity_type = (
        _label(located, _POOL_LABELS),
        _label(located, _CAPACITY_LABELS).lower().replace("_", "-"),
    )
    subject = _subject(work, located) | {"node_pool": pool, "capacity_type": capacity_type}
    where = f"{subject['node'] or work.instance_id} in {cluster}"
    if started:
        reason = started.reason
        telemetry.count(metrics.DISRUPTIONS, cluster, reason.kind, pool, capacity_type)
        if not started.voluntary:
            telemetry.count(metrics.TIME_TO_ACTION, value=max(0, (now - reason.time).total_seconds() * 1000))
        detail = {
            "reason": reason.kind,
            "event_id": reason.event_id,
            "deadline": reason.deadline and reason.deadline.isoformat(),
            "text": f"Started on {where}: {wording.describe(reason)}",
        }
        telemetry.log.info("started", extra=subject | detail)
        batch.notifications.append(Notification("Disruption Started", {"schema": 1, **subject, **detail}))
    if finished:
        telemetry.count(metrics.OUTCOMES, cluster, pool, finished.result)
        detail = asdict(finished) | {
            "reason": finished.reason.kind,
            "event_id": finished.reason.event_id,
            "text": f"Finished with {where}: {wording.outcome_in_words(finished)}",
        }
        telemetry.log.info("outcome", extra=subject | detail)
        batch.notifications.append(Notification("Disruption Finished", {"schema": 1, **subject, **detail}))


def post_events(
    telemetry: Telemetry, cluster: LiveCluster, events: Iterable[KubeEvent], *, dry_run: bool = False
) -> None:
    try:
        for event in dict.fromkeys(events):
            # The name follows from the content, so a duplicate message posts no second Event.
            digest = hashlib.sha256(f"{event.uid} {event.reason} {event.time}".encode()).hexdigest()[:16]
            cluster.api.announce(event, f"{event.name[:200].rstrip('.-')}.{digest}", dry_run=dry_run)
    except Failure as failure:
        telemetry.side_effect_failed(failure)


def _subject(work: Work, located: Located | None) -> dict[str, Any]:
    place = work.place
    return {
        "instance": work.instance_id,
        "cluster": located.cluster.name if located else place and place.cluster,
        "node": located.node.name if located and located.node else place and place.node,
    }


def _label(located: Located, keys: Sequence[str]) -> str:
    objects = (*located.claims, *([located.node] if located.node else ()))
    return next((found.labels[key] for key in keys for found in objects if found.labels.get(key)), "none")
