"""What every family of evidence goes by, and the rules that several share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from nodetender.core.model.kinds import DOWN, UP, Family, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.values import ROUNDING

OVERSTAY = timedelta(minutes=5)  # an instance that still runs this long after its deadline is staying


@dataclass(frozen=True)
class Facts:
    notices: Sequence[Notice]  # that the messages bring
    recorded: Sequence[Notice]  # the mark's reasons
    state: Kind | None
    observed: Observed
    policy: Policy
    now: datetime

    def of(self, family: Family) -> list[Notice]:
        """The family's notices that could be reasons, recorded ones first, less those that a start ended."""
        ended, over = self.observed.ended_hooks, {"over": True, "end": self.now.replace(microsecond=0)}
        told = (
            notice.model_copy(update=over) if notice.waiting_hook in ended else notice
            for notice in (*self.recorded, *self.notices)
            if notice.kind.row.family is family and notice.kind.row.event_reason
        )
        return [notice for notice in told if not self._restarted(notice)]

    def is_recorded(self, notice: Notice) -> bool:
        return any(notice.subject == reason.subject for reason in self.recorded)

    def runs_past(self, time: datetime | None) -> bool:
        """Only EC2's word that the instance still runs can end a warning or a hook."""
        return bool(time and self.now >= time and self.state in UP)

    def _restarted(self, notice: Notice) -> bool:
        """A stop and start moves an instance to other hardware, which ends all that was said before it."""
        observed = self.observed
        if observed.restarted and observed.restarted > notice.time + ROUNDING:
            return True
        if not isinstance(observed.instance, Instance):
            return False
        launched = observed.instance.launched
        # Times are in whole seconds. Having seen the instance down settles a tie.
        was_down = any(one.kind in DOWN and notice.time <= one.time <= launched for one in self.recorded)
        if was_down and observed.instance.state in UP:
            return True
        # With no other sign of a restart, a live notice stands until we are told of the start.
        told = any(one.kind in UP and one.time >= notice.time for one in self.notices)
        return launched > notice.time and (told or not notice.is_live(self.now))


def one_per_subject(notices: Iterable[Notice], rank: Callable[[Notice], Any]) -> list[Notice]:
    """Of each notice's copies and updates, the one that ranks highest."""
    chosen: dict[object, Notice] = {}
    for notice in notices:
        chosen[notice.subject] = max(chosen.get(notice.subject, notice), notice, key=rank)
    return list(chosen.values())


def newest(notice: Notice) -> tuple[datetime, bool, datetime, datetime]:
    """Updates can share a second, and the order in which they arrive must not choose between them."""
    return notice.time, notice.over, notice.due, notice.end or notice.due
