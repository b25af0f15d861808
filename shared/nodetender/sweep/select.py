"""The sweep's decisions for one cluster: which instances to queue, by the consumer's own `plan`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from nodetender.core import reads
from nodetender.core.context import assess
from nodetender.core.evidence.power import may_be_gone
from nodetender.core.mode import is_real
from nodetender.core.model.actions import Heartbeat, Write, WriteSlot
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import Lease
from nodetender.core.model.observed import NoInstance, Observed
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import Request, Work
from nodetender.core.model.result import Result, RunMode
from nodetender.core.phase import Phase, phase_of
from nodetender.core.plan import plan
from nodetender.core.steps import replacement

# Auto Scaling's answer may trail a hook that has only just begun.
_AUTO_SCALING_LAG = timedelta(seconds=5)
# A stop and start cures maintenance, but EC2 may go on listing it as scheduled.
_SCHEDULE_LAG = timedelta(hours=1)


@dataclass(frozen=True)
class Suspect:
    instance_id: str
    observed: Observed
    policy: Policy
    waiting_hooks: tuple[Hook, ...] = ()
    in_service: bool = False  # or in no group at all
    has_released_pods: bool = False
    notices: tuple[Notice, ...] = ()  # of launch hooks, Capacity Blocks and replacements


@dataclass(frozen=True)
class Finding:
    request: Request
    decision: Result  # what the consumer is expected to do
    after_the_others: bool = False  # it wants a slot that another finding frees
    dry_run: bool = False


def findings(
    cluster: str,
    suspects: Sequence[Suspect],
    lease: Lease,
    now: datetime,
    *,
    missing: frozenset[str],
    shifted_zones: Callable[[], frozenset[str]] = frozenset,
) -> Iterator[Finding]:
    """Slots are freed and taken on a copy of the Lease, so only as many are woken as can go ahead."""
    freed, holders = False, lease.slots
    for suspect in sorted(suspects, key=lambda one: (one.instance_id not in holders, *_turn(one, now))):
        request = _request(cluster, suspect, lease, now, missing=suspect.instance_id in missing)
        decision, needs_its_pods_seen = _decide(request, suspect, lease, shifted_zones, now)
        writes = [write for write in decision.writes if _is_wanted(write, request, lease)]
        slots = [write for write in writes if isinstance(write, WriteSlot)]
        dry_run = suspect.policy.mode is Mode.DRY_RUN
        if writes or needs_its_pods_seen:
            yield Finding(request, decision, freed and any(slot.taken for slot in slots), dry_run)
        for slot in () if dry_run else slots:
            lease = slot.lease
            freed |= not slot.taken


def _decide(
    request: Request,
    suspect: Suspect,
    lease: Lease,
    shifted_zones: Callable[[], frozenset[str]],
    now: datetime,
) -> tuple[Result, bool]:
    """The plan, and whether more hangs on the Node's pods, which only the consumer lists."""
    work, observed = Work({"sweep": request}), replace(suspect.observed, lease=lease)
    context = assess(work, observed, suspect.policy, now)
    if reads.zonal_shift(context):
        context = assess(work, replace(observed, shifted_zones=shifted_zones()), suspect.policy, now)
    decision = plan(work, context.observed, suspect.policy, now)
    if request.has_released_pods:
        return replace(decision, why="a released pod has no owner, and no drain sees to it"), True
    if replacement.is_allowed(context) and not lease.paused:
        return replace(decision, why=f"{decision.why}: its group replaces it, if no pod remains"), True
    return decision, False


def vouch_for_missing(
    suspects: Sequence[Suspect], node_count: int, ec2_lists_any: Callable[[], bool], now: datetime
) -> tuple[frozenset[str], int]:
    """Which unlisted instances to take for gone in this sweep, and how many are held back."""
    candidates = [
        suspect.instance_id
        # One in a dry run comes up in every sweep, and must not keep the others out.
        for suspect in sorted(suspects, key=lambda one: one.policy.mode is Mode.DRY_RUN)
        if suspect.observed.instance is NoInstance.ABSENT
        and may_be_gone(suspect.observed, now)
        and _would_act_if_gone(suspect, now)
    ]
    cap = max(5, node_count // 10)
    # An EC2 that knows none of a cluster's instances is likelier wrong than they are all gone.
    allowed = candidates[:cap] if len(candidates) <= cap or ec2_lists_any() else []
    return frozenset(allowed), len(candidates) - len(allowed)


def _would_act_if_gone(suspect: Suspect, now: datetime) -> bool:
    """One that is ignored, or has had all that we do, must not use up the cap."""
    request = Request.about(suspect.instance_id, notices=(Notice(kind=Kind.MISSING, time=now),), swept=True)
    return bool(plan(Work({"sweep": request}), suspect.observed, suspect.policy, now).writes)


def _request(cluster: str, suspect: Suspect, lease: Lease, now: datetime, *, missing: bool) -> Request:
    node = suspect.observed.node
    return Request.about(
        suspect.instance_id,
        notices=_news(suspect, now, missing=missing),
        cluster=cluster,
        node=node and node.name,
        claims=tuple(claim.name for claim in suspect.observed.claims),
        swept=True,
        has_released_pods=_has_untended_pods(suspect, lease),
    )


def _has_untended_pods(suspect: Suspect, lease: Lease) -> bool:
    node = suspect.observed.node
    is_draining = phase_of(node.mark if node else None) is Phase.DRAINING and not lease.paused
    return suspect.has_released_pods and not is_draining


def _news(suspect: Suspect, now: datetime, *, missing: bool) -> tuple[Notice, ...]:
    """Only what the Node's mark does not already say."""
    gone = [Notice(kind=Kind.MISSING, time=now)] if missing else []
    return (*_maintenance_news(suspect, now), *_hook_news(suspect, now), *_other_news(suspect), *gone)


def _maintenance_news(suspect: Suspect, now: datetime) -> Iterator[Notice]:
    dates = {(reason.kind, reason.deadline) for reason in _recorded(suspect)}
    just_restarted = suspect.observed.restarted and now - suspect.observed.restarted < _SCHEDULE_LAG
    for notice in suspect.observed.scheduled:
        is_recorded = (notice.kind, notice.deadline) in dates
        if is_recorded if notice.over else not (is_recorded or just_restarted):
            yield notice


def _hook_news(suspect: Suspect, now: datetime) -> Iterator[Notice]:
    # An unreadable mark cannot say who is on a hook, so each sweep would start one more chain of follow-ups.
    if suspect.observed.node and suspect.observed.node.mark_is_unreadable:
        return
    # One that went to a warm pool can meet the same hook again when it is terminated from there.
    recorded = {(reason.hook.name, reason.hook.to_warm_pool) for reason in _recorded(suspect) if reason.hook}
    for hook in suspect.waiting_hooks:
        if (hook.name, hook.to_warm_pool) not in recorded:
            yield Notice(kind=Kind.HOOK, time=now, hook=hook)
    if recorded and suspect.in_service:
        yield Notice(kind=Kind.IN_SERVICE, time=now - _AUTO_SCALING_LAG)


def _other_news(suspect: Suspect) -> Iterator[Notice]:
    recorded = _recorded(suspect)
    # One that is returning to a warm pool is in the same state as one that is launched into it.
    is_returning = any(reason.waiting_hook for reason in recorded)
    for notice in (*suspect.notices, *(suspect.observed.failed_checks or ())):
        if all(notice.kind is not reason.kind for reason in recorded) and not (
            notice.launch_hook and is_returning
        ):
            yield notice


def _is_wanted(write: Write, request: Request, lease: Lease) -> bool:
    if isinstance(write, Heartbeat):
        # A recorded hook has its follow-ups, unless the cluster is paused.
        return lease.paused or any(notice.hook for notice in request.notices)
    return not lease.paused or is_real(write, RunMode.PAUSED)


def _recorded(suspect: Suspect) -> tuple[Notice, ...]:
    node = suspect.observed.node
    return node.mark.reasons if node and node.mark else ()


def _turn(suspect: Suspect, now: datetime) -> tuple[bool, datetime]:
    """The soonest first. A failed status check comes last, since it would only yield its slot again."""
    notices = (*_recorded(suspect), *suspect.observed.scheduled)
    dates = [notice.due for notice in notices if notice.kind is not Kind.IMPAIRED]
    return bool(suspect.observed.failed_checks) and not dates, min(dates, default=now)
