"""Maintenance holds until it is called off or its window ends. The newest word decides, and EC2's dates."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from nodetender.core.evidence.facts import Facts, newest, one_per_subject
from nodetender.core.model.kinds import Family, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.policy import Policy

# How long maintenance lasts when AWS gives no end. A retirement comes "on or after" its date.
REBOOT_WINDOW = timedelta(hours=2)
OTHER_WINDOW = timedelta(days=1)


def holding(facts: Facts) -> list[Notice]:
    scheduled = facts.observed.scheduled
    return [
        notice
        for notice in _on_ec2s_dates(one_per_subject(facts.of(Family.MAINTENANCE), newest), scheduled)
        if facts.now < expiry(notice, facts.policy) and not _called_off(notice, (*facts.notices, *scheduled))
    ]


def expiry(reason: Notice, policy: Policy) -> datetime:
    if reason.end and reason.end > reason.due:
        return reason.end
    return reason.due + (REBOOT_WINDOW if reason.kind is Kind.REBOOT else OTHER_WINDOW)


def _on_ec2s_dates(notices: Sequence[Notice], scheduled: Sequence[Notice]) -> list[Notice]:
    """Maintenance can be moved. Where EC2 lists its kind, EC2's dates replace any other."""
    listed = {(one.kind, one.deadline): one for one in scheduled if not one.over}
    moved = {one.kind for one in notices if not one.over and (one.kind, one.deadline) not in listed}
    moved &= {kind for kind, _ in listed}
    unmoved = [one for one in notices if one.kind not in moved]
    return unmoved + [one for one in listed.values() if one.kind in moved]


def _called_off(maintenance: Notice, others: Sequence[Notice]) -> bool:
    # AWS Health and EC2 give one maintenance different ids, so its kind and date identify it too.
    return maintenance.over or any(
        other.over and other.time >= maintenance.time
        for other in others
        if (other.kind, other.deadline) == (maintenance.kind, maintenance.deadline)
    )
