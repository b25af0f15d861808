"""Which notices, new or recorded, are reasons to act now.

Each family of kinds has a module with the same two questions: `holding` (which reasons hold) and `expiry`
(when time alone ends one).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from nodetender.core.evidence import advice, hooks, maintenance, power, takeover, warnings
from nodetender.core.evidence.facts import Facts
from nodetender.core.model.kinds import Family, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy


class _Rules(Protocol):
    def holding(self, facts: Facts) -> list[Notice]: ...
    def expiry(self, reason: Notice, policy: Policy) -> datetime | None: ...


_FAMILIES: dict[Family, _Rules] = {
    Family.WARNING: warnings,
    Family.HOOK: hooks,
    Family.MAINTENANCE: maintenance,
    Family.ADVICE: advice,
    Family.POWER: power,
}
if _without_rules := set(Family) - _FAMILIES.keys():
    raise TypeError(f"core/evidence has no module for {_without_rules}")


@dataclass(frozen=True)
class Evidence:
    reasons: tuple[Notice, ...]
    state: Kind | None  # the instance's, as just confirmed
    words: str
    taken_over: bool = False  # the Node is another machine's now


def weigh(
    notices: Sequence[Notice], recorded: Sequence[Notice], observed: Observed, policy: Policy, now: datetime
) -> Evidence:
    state, words = power.current_state(notices, observed, now)
    facts = Facts(notices, recorded, state, observed, policy, now)
    reasons = [reason for family in _FAMILIES.values() for reason in family.holding(facts)]
    if (kept := takeover.reasons_kept(reasons, facts)) is not None:
        return Evidence(kept, state, words, taken_over=True)
    return Evidence(tuple(sorted(reasons, key=lambda reason: (reason.time, reason.kind))), state, words)


def expiry(reason: Notice, policy: Policy) -> datetime | None:
    """When the reason runs out, if time alone can end it."""
    return _FAMILIES[reason.kind.row.family].expiry(reason, policy)
