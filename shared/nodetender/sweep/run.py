"""The sweep: queues a request for whatever the events missed. It changes nothing in any cluster."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial

from nodetender import metrics
from nodetender.aws.queues import Queues
from nodetender.core.model.requests import FollowUp
from nodetender.deployment import Deployment
from nodetender.errors import Failure
from nodetender.locate.fleet import Fleet
from nodetender.sweep.compare import Comparison, survey
from nodetender.sweep.repeats import Repeats
from nodetender.sweep.select import Finding
from nodetender.sweep.tracking import track
from nodetender.telemetry import Telemetry

SENDING_SECONDS = 12  # kept back from the function's time
SLOT_DELAY = timedelta(seconds=3)  # for the request that frees a slot to come first
PER_THREAD = 50  # messages


def sweep(
    fleet: Fleet, deployment: Deployment, telemetry: Telemetry, repeats: Repeats, seconds_left: float
) -> None:
    now, queues = fleet.now(), Queues(fleet.aws, deployment)
    try:
        found = survey(fleet, now, seconds_left - SENDING_SECONDS)
        wanted = repeats.leave_out(found, now, partial(_backlog, queues, telemetry))
        _report(fleet, telemetry, found, already_queued=len(found.findings) - len(wanted))
        _report_unprotected(telemetry, found, now)
        _report_stuck(telemetry, found)
        unsent = _send(queues, wanted, now)
        repeats.note([one for at, one in enumerate(wanted) if at not in unsent], found.paused, now)
        telemetry.count(metrics.SWEEP_NOTICES, value=len(wanted) - len(unsent))
        if deployment.tracking_rules:
            fits = track(
                fleet.aws, deployment.tracking_rules, found.instance_ids, complete=not found.failures
            )
            telemetry.count(metrics.TRACKING_OVERFLOW, value=int(not fits))
        for failure in unsent.values():
            raise failure
    finally:
        telemetry.flush()


def _backlog(queues: Queues, telemetry: Telemetry) -> int:
    try:
        return queues.backlog()
    except Failure as failure:  # a copy too many does less harm than work left undone
        telemetry.side_effect_failed(failure)
        return 0


def _send(queues: Queues, findings: list[Finding], now: datetime) -> dict[int, Failure]:
    """Gives those that were not sent, by their position."""

    def send_from(start: int) -> dict[int, Failure]:
        unsent = queues.send(requests[start : start + PER_THREAD], now)
        return {start + at: failure for at, failure in unsent.items()}

    requests = [FollowUp(one.request, now + SLOT_DELAY * one.after_the_others) for one in findings]
    with ThreadPoolExecutor(16) as threads:
        parts = threads.map(send_from, range(0, len(requests), PER_THREAD))
        return {at: failure for part in parts for at, failure in part.items()}


def _report(fleet: Fleet, telemetry: Telemetry, found: Comparison, already_queued: int) -> None:
    log = telemetry.log
    for name in fleet.clusters:
        telemetry.count(metrics.CLUSTER_FAILURES, name, value=int(name in found.failures))
    for name, failure in found.failures.items():
        log.warning("cluster not swept", extra={"cluster": name, "error": str(failure)})
    telemetry.count(metrics.SWEEP_HELD_BACK, value=sum(count for _, count in found.held_back))
    for why, count in found.held_back:
        log.warning("sweep held back", extra={"why": why, "count": count})
    telemetry.count(metrics.DAMAGED_MARKS, value=len(found.damaged))
    for cluster, node in found.damaged:
        log.warning("mark is damaged or from a newer release", extra={"cluster": cluster, "node": node})
    for cluster, node in found.nameless:
        log.warning("Node is not Ready and has no provider ID", extra={"cluster": cluster, "node": node})
    for failure in found.unknown_shifts:
        telemetry.side_effect_failed(failure)
    counts = {"instances": len(found.instance_ids), "notices": len(found.findings) - already_queued}
    log.info("sweep", extra=counts | {"already_queued": already_queued})


def _report_unprotected(telemetry: Telemetry, found: Comparison, now: datetime) -> None:
    """Nodes that would not be drained, although nothing fails."""
    for cluster, gaps in found.uncovered.items():
        telemetry.count(metrics.UNCOVERED_NODES, value=len(gaps))
        line = {"cluster": cluster, "causes": Counter(gaps.values()), "examples": sorted(gaps)[:5]}
        telemetry.log.warning("Nodes are not covered", extra=line)
    for cluster, pause in found.paused.items():
        if pause.is_long(now):
            telemetry.count(metrics.LONG_PAUSES)
            line = {"cluster": cluster, "by": pause.by, "reason": pause.reason}
            telemetry.log.warning("cluster has been paused for a day", extra=line)


def _report_stuck(telemetry: Telemetry, found: Comparison) -> None:
    """Each holds a slot that other work may be waiting for."""
    for cluster, node, pods in found.stuck:
        telemetry.count(metrics.BLOCKED_DRAINS)
        telemetry.log.warning(
            "drain is still blocked", extra={"cluster": cluster, "node": node, "blocked": pods}
        )
    for cluster, instance, group in found.unreplaced:
        telemetry.count(metrics.OVERDUE_REPLACEMENTS)
        line = {"cluster": cluster, "instance": instance, "group": group}
        telemetry.log.warning("replacement is overdue", extra=line)
