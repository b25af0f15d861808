"""The sweep: queues a look for whatever the events missed. It changes nothing in any cluster."""

from collections import Counter
from datetime import datetime, timedelta

from nodetender import metrics
from nodetender.aws.queues import Queues
from nodetender.core.model.requests import FollowUp
from nodetender.deployment import Deployment
from nodetender.locate.fleet import Fleet
from nodetender.sweep.compare import Comparison, survey
from nodetender.sweep.tracking import track
from nodetender.telemetry import Telemetry

SENDING_SECONDS = 12  # kept back from the function's time
SLOT_DELAY = timedelta(seconds=3)  # for the look that frees a slot to come first


def sweep(
    fleet: Fleet, deployment: Deployment, telemetry: Telemetry, now: datetime, seconds_left: float
) -> None:
    try:
        found = survey(fleet, now, seconds_left - SENDING_SECONDS)
        _report(fleet, telemetry, found)
        _report_unprotected(telemetry, found, now)
        looks = [FollowUp(one.request, now + SLOT_DELAY * one.after_the_others) for one in found.findings]
        unsent = Queues(fleet.aws, deployment).send(looks, now)
        telemetry.count(metrics.SWEEP_NOTICES, value=len(looks) - len(unsent))
        if deployment.tracking_rules:
            fits = track(
                fleet.aws, deployment.tracking_rules, found.instance_ids, complete=not found.failures
            )
            telemetry.count(metrics.TRACKING_OVERFLOW, value=int(not fits))
        for failure in unsent.values():
            raise failure
    finally:
        telemetry.flush()


def _report(fleet: Fleet, telemetry: Telemetry, found: Comparison) -> None:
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
    log.info("sweep", extra={"instances": len(found.instance_ids), "notices": len(found.findings)})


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
