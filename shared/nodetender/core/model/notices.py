"""A notice is one thing that AWS, or the sweep, says about one instance. One that holds is a reason."""

from datetime import datetime, timedelta
from typing import Self

from pydantic import Field, model_validator

from nodetender.core.model.kinds import Kind
from nodetender.core.model.values import Text, Time, Value

NOTICE_PERIOD = timedelta(minutes=2)  # that a Spot warning gives
SHORTEST_NOTICE = timedelta(seconds=30)  # that we assume where AWS gives none, since a shutdown takes a while


class Hook(Value):
    """One lifecycle action. The sweep cannot learn its token, and names it by its instance alone."""

    group: Text
    name: Text
    token: Text | None = Field(None, repr=False)
    to_warm_pool: bool = False


class Notice(Value):
    kind: Kind
    time: Time
    event_id: Text = ""
    deadline: Time | None = None  # when the instance goes down, for a warning or maintenance
    end: Time | None = None  # of the maintenance window, the Capacity Block or the hook's wait
    maintenance_id: Text = ""
    about: Text = ""  # which Capacity Block, or which status checks
    hook: Hook | None = None
    launch_hook: Hook | None = None
    over: bool = False  # maintenance that is done or cancelled; a hook that no longer waits

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind.row.has_deadline != bool(self.deadline):
            raise ValueError("warnings and maintenance, and only they, have a deadline")
        if (self.kind is Kind.HOOK) != bool(self.hook):
            raise ValueError("a hook notice, and only that, has a hook")
        if (self.kind is Kind.LAUNCH) != bool(self.launch_hook):
            raise ValueError("a launch notice, and only that, has a launch hook")
        return self

    @property
    def subject(self) -> tuple[Kind, str, Hook | None]:
        """Notices with one subject are copies or updates of each other."""
        return self.kind, self.maintenance_id, self.hook

    @property
    def due(self) -> datetime:
        return self.deadline or self.time

    @property
    def waiting_hook(self) -> Hook | None:
        return None if self.over else self.hook

    @property
    def is_final(self) -> bool:
        """AWS has said that the instance is ending, and it can never run again."""
        return self.kind in (Kind.SHUTTING_DOWN, Kind.TERMINATED) and bool(self.event_id)

    def is_live_warning(self, now: datetime) -> bool:
        return self.kind.row.proves_itself and now < self.due

    def is_live(self, now: datetime) -> bool:
        """A warning before its deadline, or a hook that waits. It is urgent, and needs no word from EC2."""
        return self.is_live_warning(now) or bool(self.waiting_hook)
