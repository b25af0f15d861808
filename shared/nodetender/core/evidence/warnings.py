"""A warning is enough by itself until its deadline. One that comes later is only a reason to look."""

from datetime import datetime

from nodetender.core.evidence.facts import OVERSTAY, Facts, one_per_subject
from nodetender.core.model.kinds import Family, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.policy import Policy


def holding(facts: Facts) -> list[Notice]:
    def counts(warning: Notice) -> bool:
        explains_a_stop = warning.kind is Kind.HIBERNATE and facts.state in (Kind.STOPPING, Kind.STOPPED)
        return warning.is_live(facts.now) or facts.is_recorded(warning) or explains_a_stop

    held = [
        warning
        for warning in facts.of(Family.WARNING)
        if counts(warning)
        and not (facts.runs_past(expiry(warning, facts.policy)) or _is_put_off(warning, facts))
    ]
    # The earliest deadline that is still ahead.
    return one_per_subject(held, lambda warning: (warning.is_live(facts.now), -warning.due.timestamp()))


def expiry(reason: Notice, policy: Policy) -> datetime | None:
    # EC2 only begins to clear a Capacity Block at the deadline, and may take until its end.
    return (reason.end or reason.due) + OVERSTAY


def _is_put_off(warning: Notice, facts: Facts) -> bool:
    """Its Capacity Block has been extended."""
    return bool(warning.end and facts.observed.block_ends.get(warning.about, warning.end) > warning.end)
