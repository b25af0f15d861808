"""Where the work on a marked Node stands, and what is yet to happen to its pods."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from nodetender.core import wording
from nodetender.core.context import PlanContext, assess
from nodetender.core.forecast import Fate, How, forecast
from nodetender.core.model.intent import NEVER, Terms
from nodetender.core.model.kinds import MAINTENANCE
from nodetender.core.model.mark import Mark
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import Request, Work
from nodetender.core.model.workloads import is_released
from nodetender.core.owner import is_overdue
from nodetender.core.phase import Phase
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.workloads import with_pods
from nodetender_cli.times import roughly, stamp


@dataclass(frozen=True)
class PodLeft:
    pod: str
    blocked_by: str | None
    awaits_replacement: bool
    why: str  # its verdict's words
    fate: How | None  # None while nothing is done, in a pause or a dry run
    at: datetime | None  # when it is told to stop

    @property
    def holds_up(self) -> bool:
        return bool(self.blocked_by) or self.awaits_replacement

    def in_words(self, now: datetime) -> str:
        waits = "awaits its replacement" if self.awaits_replacement else ""
        held = f"held by {self.blocked_by}" if self.blocked_by else ""
        then = f"will be {self.fate} in {roughly(self.at - now)}, at {stamp(self.at)} UTC" if self.at else ""
        return "; ".join(filter(None, [waits or held, then])) or self.why


@dataclass(frozen=True)
class UnderWay:
    node: str
    instance: str
    phase: Phase | None
    reason: str
    why: str
    deadline: datetime | None  # a warning's, hook_timeout's, or the date of maintenance
    is_overdue: bool  # its next pass should have come, so the consumer may be stuck
    pods: list[PodLeft]


def under_way(
    cluster: LiveCluster, mark: Mark, observed: Observed, policy: Policy, now: datetime
) -> UnderWay:
    assert observed.node
    work = Work({"status": Request.about(mark.instance_id, mark=mark)})
    context = assess(work, observed, policy, now)
    terms = context.intent.terms if context.intent else Terms()
    dates = (reason.due for reason in mark.reasons if reason.kind in MAINTENANCE)
    deadline = min(terms.deadline, terms.turns_from, *dates)
    return UnderWay(
        node=observed.node.name,
        instance=mark.instance_id,
        phase=context.phase,
        reason=(context.intent.reason if context.intent else mark.reasons[0]).kind,
        why=wording.why(context),
        deadline=deadline if deadline < NEVER else None,
        is_overdue=is_overdue(mark, now) and _acts(context),
        pods=_pods_left(cluster, mark, context) if context.phase is Phase.DRAINING else [],
    )


def _acts(context: PlanContext) -> bool:
    return context.policy.mode is Mode.ACT and not context.observed.lease.paused


def _pods_left(cluster: LiveCluster, mark: Mark, context: PlanContext) -> list[PodLeft]:
    observed = with_pods(context.observed, cluster.api, cluster.workloads)
    refused = mark.progress.blocked if mark.progress else {}
    released = {pod.key for pod in observed.pods or () if is_released(pod) and not pod.deletion}
    stopping = {pod.key for pod in observed.pods or () if pod.deletion}

    def pod_left(fate: Fate) -> PodLeft:
        is_foreseen = _acts(context) and fate.after_seconds is not None
        at = context.now + timedelta(seconds=fate.after_seconds or 0) if is_foreseen else None
        left = PodLeft(
            fate.pod,
            fate.blocked_by,
            fate.pod in released,
            fate.why,
            fate.fate if _acts(context) else None,
            at,
        )
        if fate.pod in refused and fate.pod not in stopping and not fate.blocked_by:
            # The simulator knows PDBs, but not the admission webhook that may be refusing this one.
            return replace(left, blocked_by=refused[fate.pod], fate=How.BLOCKED, at=None)
        return left

    return list(map(pod_left, forecast(mark.instance_id, (), observed, context.policy, context.now).fates))
