"""Which notices, new or recorded, are reasons to act now.

Each family of kinds has a module with the same two questions: `holding` (which reasons hold) and `expiry`
(when time alone ends one).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from nodetender.core.evidence import advice, checks, hooks, maintenance, power, shift, warnings
from nodetender.core.evidence.facts import Facts
from nodetender.core.evidence.takeover import Kubelet, Takeover, reasons_kept, takeover_of
from nodetender.core.model.kinds import Family, Kind
from nodetender.core.model.mark import Mark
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
    Family.CHECK: checks,
    Family.SHIFT: shift,
    Family.POWER: power,
}
if _without_rules := set(Family) - _FAMILIES.keys():
    raise TypeError(f"core/evidence has no module for {_without_rules}")


@dataclass(frozen=True)
class Evidence:
    reasons: tuple[Notice, ...]
    state: Kind | None  # the instance's, as just confirmed
    words: str
    takeover: Takeover = field(default_factory=Takeover)

    @property
    def taken_over(self) -> bool:
        return self.takeover.kubelet is Kubelet.REPORTING


def weigh(
    notices: Sequence[Notice], mark: Mark | None, observed: Observed, policy: Policy, now: datetime
) -> Evidence:
    state, words = power.current_state(notices, observed, now)
    facts = Facts(notices, mark.reasons if mark else (), state, observed, policy, now)
    reasons = [reason for family in _FAMILIES.values() for reason in family.holding(facts)]
    found = takeover_of(reasons, mark.last_report if mark else None, facts)
    if found.kubelet is Kubelet.REPORTING:
        return Evidence(reasons_kept(reasons, facts), state, words, found)
    return Evidence(
        tuple(sorted(reasons, key=lambda reason: (reason.time, reason.kind))), state, words, found
    )


def expiry(reason: Notice, policy: Policy) -> datetime | None:
    """When the reason runs out, if time alone can end it."""
    return _FAMILIES[reason.kind.row.family].expiry(reason, policy)
