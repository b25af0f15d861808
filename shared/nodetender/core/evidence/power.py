"""The instance's state is what EC2 says now. An event about it is only a reason to ask."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from nodetender.core.evidence.facts import Facts
from nodetender.core.model.kinds import DOWN, STATES, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.policy import Policy

EC2_LAG = timedelta(minutes=2)  # how long EC2's answer may trail an event
SILENCE = timedelta(minutes=10)  # how long an unlisted instance's Node must have been not Ready


def holding(facts: Facts) -> list[Notice]:
    state = facts.state
    held = [reason for reason in facts.recorded if reason.kind in DOWN and _still_holds(reason, facts)]
    if state is None or state not in DOWN:
        return held
    others = [reason for reason in held if reason.kind is not state]
    recorded = next((reason for reason in held if reason.kind is state), None)
    return [*others, _dated(state, recorded, facts)]


def _dated(state: Kind, recorded: Notice | None, facts: Facts) -> Notice:
    """Without an event, a state bears the time at which we noticed it. A later one from AWS replaces it."""
    told = (notice for notice in facts.notices if notice.kind is state and notice.time <= facts.now)
    latest = max(told, key=lambda notice: notice.time, default=None)
    if recorded and not (
        latest and latest.event_id and not recorded.event_id and recorded.time < latest.time
    ):
        return recorded
    return latest or Notice(kind=state, time=facts.now.replace(microsecond=0))


def expiry(reason: Notice, policy: Policy) -> None:
    """Only a start ends it."""


def current_state(notices: Sequence[Notice], observed: Observed, now: datetime) -> tuple[Kind | None, str]:
    """The instance's state, if anything proves it, and that proof in words."""
    if isinstance(observed.instance, Instance):
        return observed.instance.state, f"EC2 says {observed.instance.state}"
    kinds = {notice.kind for notice in notices}
    words = observed.instance.value
    if observed.instance is NoInstance.ABSENT and Kind.TERMINATED in kinds:
        return Kind.TERMINATED, f"{words}, after a terminated event"
    if observed.instance is NoInstance.ABSENT and Kind.MISSING in kinds and may_be_gone(observed, now):
        return Kind.TERMINATED, f"{words}, and it has been silent for ten minutes"
    return None, words


def may_be_gone(observed: Observed, now: datetime) -> bool:
    """Whether EC2's not listing the instance could mean anything, with no event to say so."""
    if not observed.objects or not observed.home_region:
        return False
    first, node = observed.objects[0], observed.node
    silent_since = node.not_ready_since if node else max(claim.created for claim in observed.claims)
    in_provider_id = re.match(r"aws:///?([^/]+)/", first.provider_id or "")
    zone = in_provider_id[1] if in_provider_id else first.labels.get("topology.kubernetes.io/zone", "")
    here = re.fullmatch(rf"{re.escape(observed.home_region)}([a-z]|-.+)", zone)
    return bool(here and silent_since and now - silent_since >= SILENCE)


def unconfirmed(notices: Sequence[Notice], state: Kind | None, now: datetime) -> tuple[Notice, ...]:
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


def _still_holds(reason: Notice, facts: Facts) -> bool:
    state, instance = facts.state, facts.observed.instance
    if state is None or state is reason.kind:
        return True
    if not isinstance(instance, Instance) or instance.launched >= reason.time:
        return False
    # With no start since, an earlier state is a stale answer. A stopped instance stays off as it ends.
    stale = STATES.index(state) < STATES.index(reason.kind) and abs(facts.now - reason.time) < EC2_LAG
    return stale or (reason.kind, state) == (Kind.STOPPED, Kind.SHUTTING_DOWN)
