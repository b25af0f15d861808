"""A failed status check holds for as long as EC2 says so. No event tells of one, so the sweep asks."""

from datetime import datetime, timedelta

from nodetender.core.evidence.facts import Facts
from nodetender.core.model.kinds import Family
from nodetender.core.model.notices import Notice
from nodetender.core.model.policy import Policy

LASTING = timedelta(minutes=2)  # the instance check fails during every reboot


def holding(facts: Facts) -> list[Notice]:
    recorded = [reason for reason in facts.of(Family.CHECK) if reason in facts.recorded]
    if (failing := facts.observed.failed_checks) is None:
        return recorded
    lasting = [notice for notice in failing if is_lasting(notice, facts.now)]
    return (recorded or lasting) if lasting else []


def expiry(reason: Notice, policy: Policy) -> None:
    """Only EC2's word ends it."""


def is_lasting(notice: Notice, now: datetime) -> bool:
    return now - notice.time >= LASTING
