"""A notice is one thing that AWS, or the sweep, says about one instance."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints, model_validator

NOTICE_PERIOD = timedelta(minutes=2)  # that a Spot warning gives
ROUNDING = timedelta(seconds=1)  # AWS and Kubernetes give times in whole seconds
INSTANCE_ID = r"i-(?:[0-9a-f]{17}|[0-9a-f]{8})"

# Checked strictly, because EC2 filters would take `*` and `?` for wildcards.
InstanceId = Annotated[str, StringConstraints(pattern=f"^{INSTANCE_ID}$")]
# Bounded, so that adding a duration can never overflow.
Time = Annotated[
    AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))
]
Text = Annotated[str, StringConstraints(max_length=1600)]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Kind(StrEnum):
    SPOT = "spot"
    HIBERNATE = "hibernate"
    RESERVATION = "reservation"
    HOOK = "hook"
    IN_SERVICE = "in-service"
    REBALANCE = "rebalance"
    RETIREMENT = "retirement"
    REBOOT = "reboot"  # any maintenance that the instance comes back from
    MISSING = "missing"  # the sweep found that EC2 does not list the instance
    PENDING = "pending"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    SHUTTING_DOWN = "shutting-down"
    TERMINATED = "terminated"


WARNINGS = (Kind.SPOT, Kind.HIBERNATE, Kind.RESERVATION)
MAINTENANCE = (Kind.RETIREMENT, Kind.REBOOT)
VOLUNTARY = (*MAINTENANCE, Kind.REBALANCE)
UP = (Kind.PENDING, Kind.RUNNING)
DOWN = (Kind.STOPPING, Kind.STOPPED, Kind.SHUTTING_DOWN, Kind.TERMINATED)
OFF = (Kind.STOPPED, Kind.TERMINATED)
STATES = (*UP, *DOWN)  # in the order that an instance goes through them
REASONS = (*WARNINGS, Kind.HOOK, *VOLUNTARY, *DOWN)  # the kinds that can be a reason to act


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
    end: Time | None = None  # of the maintenance window
    maintenance_id: Text = ""
    hook: Hook | None = None
    over: bool = False  # maintenance that is done or cancelled; a hook that no longer waits

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.kind in (*WARNINGS, *MAINTENANCE)) != bool(self.deadline):
            raise ValueError("warnings and maintenance, and only they, have a deadline")
        if (self.kind is Kind.HOOK) != bool(self.hook):
            raise ValueError("a hook notice, and only that, has a hook")
        return self

    @property
    def subject(self) -> tuple[Kind, str, Hook | None]:
        """Notices with one subject are copies or updates of each other."""
        return self.kind, self.maintenance_id, self.hook

    @property
    def due(self) -> datetime:
        return self.deadline or self.time

    def is_live(self, now: datetime) -> bool:
        """A live notice is urgent, and is evidence by itself."""
        return (self.kind in WARNINGS and now < self.due) or (self.kind is Kind.HOOK and not self.over)
