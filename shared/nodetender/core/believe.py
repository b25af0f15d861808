"""The evidence rules: which notices, new or recorded, are reasons to act now."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodetender.core.model.notices import (
    DOWN,
    MAINTENANCE,
    OFF,
    ROUNDING,
    STATES,
    UP,
    VOLUNTARY,
    WARNINGS,
    Kind,
    Notice,
)
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.policy import Policy

EC2_LAG = timedelta(minutes=2)  # how long EC2's answer may trail an event
OVERSTAY = timedelta(minutes=5)  # an instance that still runs this long after its deadline is staying
SILENCE = timedelta(minutes=10)  # how long an unlisted instance's Node must have been not Ready
TAKEOVER = timedelta(minutes=1)  # a Node that turns Ready this long after its instance ended has another

# How long maintenance lasts when AWS gives no end. A retirement comes "on or after" its date.
_WINDOW = {Kind.REBOOT: timedelta(hours=2), Kind.RETIREMENT: timedelta(days=1)}


@dataclass(frozen=True)
class Belief:
    reasons: tuple[Notice, ...]
    state: Kind | None  # as just confirmed
    evidence: str
    taken_over: bool = False  # the Node is another machine's now


def believe(
    notices: Sequence[Notice], recorded: Sequence[Notice], observed: Observed, policy: Policy, now: datetime
) -> Belief:
    state, evidence = current_state(notices, observed, now)
    claimed = [
        notice.model_copy(update={"over": True}) if notice.hook in observed.ended_hooks else notice
        for notice in (*recorded, *notices)
        if notice.kind in (*WARNINGS, *VOLUNTARY, Kind.HOOK)
    ]
    known = {notice.subject for notice in recorded}
    holding = [
        notice
        for notice in claimed
        if (notice.subject in known or _is_news(notice, state, now))
        and not _ended_by_start(notice, notices, recorded, observed, now)
        and (notice.kind in MAINTENANCE or not _expired(notice, state, policy, now))
    ]
    # The newest word on a maintenance decides, even if that word has expired.
    reasons = [
        notice
        for notice in _on_ec2s_dates(_one_per_subject(holding, now), observed.scheduled)
        if notice.kind not in MAINTENANCE
        or not (_called_off(notice, (*notices, *observed.scheduled)) or _expired(notice, state, policy, now))
    ]
    reasons += _state_reasons(state, notices, recorded, observed, now)
    if (kept := _after_takeover(reasons, notices, recorded, observed)) is not None:
        return Belief(kept, state, evidence, taken_over=True)
    return Belief(tuple(sorted(reasons, key=lambda reason: (reason.time, reason.kind))), state, evidence)


def current_state(notices: Sequence[Notice], observed: Observed, now: datetime) -> tuple[Kind | None, str]:
    """The instance's state, if anything proves it, and that proof in words."""
    if isinstance(observed.instance, Instance):
        return observed.instance.state, f"EC2 says {observed.instance.state}"
    kinds = {notice.kind for notice in notices}
    evidence = observed.instance.value
    if observed.instance is NoInstance.ABSENT and Kind.TERMINATED in kinds:
        return Kind.TERMINATED, f"{evidence}, after a terminated event"
    if observed.instance is NoInstance.ABSENT and Kind.MISSING in kinds and may_be_gone(observed, now):
        return Kind.TERMINATED, f"{evidence}, and it has been silent for ten minutes"
    return None, evidence


def may_be_gone(observed: Observed, now: datetime) -> bool:
    """Whether EC2's not listing the instance could mean anything, with no event to say so."""
    if not observed.objects or not observed.home_region:
        return False
    first = observed.objects[0]
    silent_since = (
        observed.node.not_ready_since if observed.node else max(claim.created for claim in observed.claims)
    )
    in_provider_id = re.match(r"aws:///?([^/]+)/", first.provider_id or "")
    zone = in_provider_id[1] if in_provider_id else first.labels.get("topology.kubernetes.io/zone", "")
    here = re.fullmatch(rf"{re.escape(observed.home_region)}([a-z]|-.+)", zone)
    return bool(here and silent_since and now - silent_since >= SILENCE)


def doubts(notices: Sequence[Notice], state: Kind | None, now: datetime) -> tuple[Notice, ...]:
    """The state changes that EC2 does not bear out, but may yet."""
    borne_out_by = {Kind.PENDING: Kind.RUNNING, Kind.STOPPING: Kind.STOPPED}
    latest = {notice.kind: notice for notice in sorted(notices, key=lambda notice: notice.time)}
    return tuple(
        notice
        for kind, notice in latest.items()
        if kind in STATES
        and abs(now - notice.time) < EC2_LAG
        and (state is None or state not in (kind, borne_out_by.get(kind), Kind.TERMINATED))
    )


def expiry(reason: Notice, policy: Policy) -> datetime | None:
    """When the reason runs out, if time alone can end it."""
    if reason.kind in MAINTENANCE:
        return reason.end if reason.end and reason.end > reason.due else reason.due + _WINDOW[reason.kind]
    if reason.kind is Kind.REBALANCE:
        return reason.time + policy.rebalance_hold
    if reason.kind in WARNINGS:
        return reason.due + OVERSTAY
    # An instance can wait in a warm pool, running, for as long as its group likes.
    if reason.hook and reason.over and not reason.hook.to_warm_pool:
        return reason.time + policy.hook_timeout + OVERSTAY
    return None


def _after_takeover(
    reasons: Sequence[Notice], notices: Sequence[Notice], recorded: Sequence[Notice], observed: Observed
) -> tuple[Notice, ...] | None:
    """The reasons to keep, if a new machine has registered under the Node's name, old provider ID and all.

    Doubt spares the Node: a dead one soon stops being Ready, and the sweep then finds it.
    """
    if not (observed.node and observed.node.ready_since and any(reason.kind in OFF for reason in reasons)):
        return None
    launched = [observed.instance.launched] if isinstance(observed.instance, Instance) else []
    began = max([observed.node.created, *launched])
    # A stop counts only once it is recorded, and then by its time as `reasons` may have corrected it.
    stops = [one for one in (*recorded, *reasons) if one.kind is Kind.STOPPED and one.time > began]
    stop = stops[-1] if stops and stops[0] in recorded else None
    # The sweep's notices bear the time at which it looked, so they are no sign that the instance was there.
    told = (one.due for one in (*recorded, *notices) if one.event_id and one.kind not in MAINTENANCE)
    last_sign = stop.time if stop else max([began + ROUNDING, *told, *(one.time for one in recorded)])
    if observed.node.ready_since <= last_sign + TAKEOVER:
        return None
    # A stopped instance has its termination still to come, which must not count as a later sign.
    if not stop and any(reason.kind is Kind.STOPPED for reason in reasons):
        stop = Notice(kind=Kind.STOPPED, time=last_sign)
    return (*filter(None, [stop]), *(reason for reason in reasons if reason.hook and not reason.over))


def _is_news(notice: Notice, state: Kind | None, now: datetime) -> bool:
    """A warning or hook that is past when we first hear of it is only a reason to look."""
    explains_a_stop = notice.kind is Kind.HIBERNATE and state in (Kind.STOPPING, Kind.STOPPED)
    return notice.is_live(now) or notice.kind in VOLUNTARY or explains_a_stop


def _expired(reason: Notice, state: Kind | None, policy: Policy, now: datetime) -> bool:
    until = expiry(reason, policy)
    return bool(until and now >= until and (reason.kind in VOLUNTARY or state in UP))


def _ended_by_start(
    reason: Notice, notices: Sequence[Notice], recorded: Sequence[Notice], observed: Observed, now: datetime
) -> bool:
    if reason.hook and reason.over:
        returns = (notice.time for notice in notices if notice.kind is Kind.IN_SERVICE)
        if any(time >= reason.time for time in returns):
            return True
    if observed.restarted and observed.restarted > reason.time + ROUNDING:
        return True
    if not isinstance(observed.instance, Instance):
        return False
    launched = observed.instance.launched
    # Times are in whole seconds. Having seen the instance down settles a tie.
    was_down = any(other.kind in DOWN and reason.time <= other.time <= launched for other in recorded)
    if was_down and observed.instance.state in UP:
        return True
    # With no other sign of a restart, a live notice stands until we are told of the start.
    told = any(notice.kind in UP and notice.time >= reason.time for notice in notices)
    return launched > reason.time and (told or not reason.is_live(now))


def _one_per_subject(notices: Sequence[Notice], now: datetime) -> list[Notice]:
    """An update replaces voluntary work. A warning or hook keeps its earliest deadline still ahead."""

    def rank(notice: Notice) -> tuple[bool, bool, datetime]:
        return not notice.over, not notice.is_live(now), notice.due

    chosen: dict[object, Notice] = {}
    for notice in notices:
        held = chosen.setdefault(notice.subject, notice)
        if notice.kind in VOLUNTARY:
            replaces = _recency(notice) > _recency(held)
        else:
            replaces = rank(notice) < rank(held)
        if replaces:
            chosen[notice.subject] = notice
    return list(chosen.values())


def _recency(notice: Notice) -> tuple[datetime, bool, datetime, datetime]:
    """Updates can share a second, and the order in which they arrive must not choose between them."""
    return notice.time, notice.over, notice.due, notice.end or notice.due


def _on_ec2s_dates(notices: Sequence[Notice], scheduled: Sequence[Notice]) -> list[Notice]:
    """Maintenance can be moved. Where EC2 lists its kind, EC2's dates replace any other."""
    listed = {(one.kind, one.deadline): one for one in scheduled if not one.over}
    moved = {one.kind for one in notices if not one.over and (one.kind, one.deadline) not in listed}
    moved &= {kind for kind, _ in listed}
    return [one for one in notices if one.kind not in moved] + [
        one for one in listed.values() if one.kind in moved
    ]


def _called_off(maintenance: Notice, others: Sequence[Notice]) -> bool:
    # AWS Health and EC2 give one maintenance different ids, so its kind and date identify it too.
    return maintenance.over or any(
        other.over and other.time >= maintenance.time
        for other in others
        if (other.kind, other.deadline) == (maintenance.kind, maintenance.deadline)
    )


def _state_reasons(
    state: Kind | None,
    notices: Sequence[Notice],
    recorded: Sequence[Notice],
    observed: Observed,
    now: datetime,
) -> list[Notice]:
    def still_holds(reason: Notice) -> bool:
        if state is None or state is reason.kind:
            return True
        if not isinstance(observed.instance, Instance) or observed.instance.launched >= reason.time:
            return False
        # With no start since, an earlier state is a stale answer. A stopped instance stays off as it ends.
        stale = STATES.index(state) < STATES.index(reason.kind) and abs(now - reason.time) < EC2_LAG
        return stale or (reason.kind, state) == (Kind.STOPPED, Kind.SHUTTING_DOWN)

    held = [reason for reason in recorded if reason.kind in DOWN and still_holds(reason)]
    told = [notice for notice in notices if notice.kind is state and notice.time <= now]
    latest = max(told, key=lambda notice: notice.time, default=None)
    # A time that we could only guess gives way to a later one from AWS.
    if latest and latest.event_id:
        held = [one for one in held if one.kind is not state or one.event_id or one.time >= latest.time]
    if state in DOWN and all(reason.kind is not state for reason in held):
        held.append(latest or Notice(kind=state, time=now.replace(microsecond=0)))
    return held
