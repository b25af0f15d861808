"""A hook holds while it waits. Afterwards it keeps the Node cordoned until the instance is gone or back."""

from datetime import datetime, timedelta

from nodetender.core.evidence.facts import OVERSTAY, Facts, one_per_subject
from nodetender.core.model.kinds import Family, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.policy import Policy

# An event this young is hardly an old copy, and counts if no proof can be had.
TRUSTED_WITHOUT_HEARTBEAT = timedelta(minutes=2)


def holding(facts: Facts) -> list[Notice]:
    returns = [notice.time for notice in facts.notices if notice.kind is Kind.IN_SERVICE]

    def holds(notice: Notice) -> bool:
        if not notice.over:
            return True
        is_back = any(time >= notice.time for time in returns)
        return facts.is_recorded(notice) and not is_back and not facts.runs_past(expiry(notice, facts.policy))

    held = filter(holds, facts.of(Family.HOOK))
    # A copy of the event cannot revive a hook that has ended, nor move its time on.
    return one_per_subject(held, lambda notice: (notice.over, -notice.time.timestamp()))


def expiry(reason: Notice, policy: Policy) -> datetime | None:
    # An instance can wait in a warm pool, running, for as long as its group likes.
    if reason.hook and reason.over and not reason.hook.to_warm_pool:
        return max(reason.time + policy.hook_timeout, reason.end or reason.time) + OVERSTAY
    return None
