"""A rebalance recommendation holds for `rebalance_hold`."""

from datetime import datetime

from nodetender.core.evidence.facts import Facts, newest, one_per_subject
from nodetender.core.model.kinds import Family
from nodetender.core.model.notices import Notice
from nodetender.core.model.policy import Policy


def holding(facts: Facts) -> list[Notice]:
    latest = one_per_subject(facts.of(Family.ADVICE), newest)
    return [notice for notice in latest if facts.now < expiry(notice, facts.policy)]


def expiry(reason: Notice, policy: Policy) -> datetime:
    return reason.time + policy.rebalance_hold
