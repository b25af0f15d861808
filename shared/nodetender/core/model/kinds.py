"""The one table of the kinds of notice. Other modules ask a kind's row, or its family, not its name."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Family(Enum):
    """Kinds that share their rules of evidence: one module in `core/evidence` each."""

    WARNING = auto()  # the instance dies at a deadline
    HOOK = auto()  # Auto Scaling waits for us
    MAINTENANCE = auto()  # it has a date, which can move or be called off
    ADVICE = auto()  # nothing need follow
    CHECK = auto()  # EC2 reports a fault, which may pass
    SHIFT = auto()  # the zone is being avoided
    POWER = auto()  # the instance's state


class Kind(StrEnum):
    SPOT = "spot"
    HIBERNATE = "hibernate"
    RESERVATION = "reservation"
    CAPACITY_BLOCK = "capacity-block"
    HOOK = "hook"
    LAUNCH = "launch"
    IN_SERVICE = "in-service"
    REPLACED = "replaced"
    REBALANCE = "rebalance"
    RETIREMENT = "retirement"
    REBOOT = "reboot"  # any maintenance that the instance comes back from
    IMPAIRED = "impaired"
    ZONAL_SHIFT = "zonal-shift"
    MISSING = "missing"
    PENDING = "pending"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    SHUTTING_DOWN = "shutting-down"
    TERMINATED = "terminated"

    @property
    def row(self) -> "Row":
        return _ROWS[self]


@dataclass(frozen=True)
class Row:
    family: Family
    words: str
    # Of its Kubernetes Event, spelt as Karpenter does where it has one, so that alerts keep working.
    # A kind without one is never a reason to act. It can only end or confirm another.
    event_reason: str | None = None
    until: str = "the instance is gone or back"  # what ends it, where time alone does not

    @property
    def proves_itself(self) -> bool:
        """Until its deadline it needs no confirmation from AWS."""
        return self.family is Family.WARNING

    @property
    def is_urgent(self) -> bool:
        """While it is live it goes by the warnings queue, and waits for nothing."""
        return self.family in (Family.WARNING, Family.HOOK)

    @property
    def is_voluntary(self) -> bool:
        """We choose when to act, within the cluster's budget."""
        return self.family in (Family.MAINTENANCE, Family.ADVICE, Family.CHECK)

    @property
    def has_deadline(self) -> bool:
        return self.family in (Family.WARNING, Family.MAINTENANCE)


_ROWS = {
    Kind.SPOT: Row(Family.WARNING, "Spot interruption warning", "SpotInterrupted"),
    Kind.HIBERNATE: Row(Family.WARNING, "Spot hibernation warning", "SpotInterrupted"),
    Kind.RESERVATION: Row(
        Family.WARNING, "capacity reservation warning", "CapacityReservationInstanceInterrupted"
    ),
    Kind.CAPACITY_BLOCK: Row(Family.WARNING, "end of a Capacity Block", "CapacityBlockEnding"),
    Kind.HOOK: Row(Family.HOOK, "Auto Scaling terminate hook", "LifecycleHookWaiting"),
    Kind.LAUNCH: Row(Family.HOOK, "Auto Scaling launch hook"),
    Kind.IN_SERVICE: Row(Family.HOOK, "instance is back in service"),
    Kind.REPLACED: Row(Family.HOOK, "its replacement's Node is Ready"),
    Kind.REBALANCE: Row(Family.ADVICE, "rebalance recommendation", "SpotRebalanceRecommendation"),
    Kind.RETIREMENT: Row(Family.MAINTENANCE, "scheduled retirement", "InstanceUnhealthy"),
    Kind.REBOOT: Row(Family.MAINTENANCE, "scheduled reboot or outage", "InstanceUnhealthy"),
    Kind.IMPAIRED: Row(Family.CHECK, "failed status check", "StatusCheckFailed", "it passes"),
    Kind.ZONAL_SHIFT: Row(Family.SHIFT, "zonal shift", "ZonalShift", "it ends"),
    Kind.MISSING: Row(Family.POWER, "EC2 does not list the instance"),
    Kind.PENDING: Row(Family.POWER, "instance is starting"),
    Kind.RUNNING: Row(Family.POWER, "instance is running"),
    Kind.STOPPING: Row(Family.POWER, "instance is stopping", "InstanceStopping"),
    Kind.STOPPED: Row(Family.POWER, "instance is stopped", "InstanceStopping"),
    Kind.SHUTTING_DOWN: Row(Family.POWER, "instance is shutting down", "InstanceTerminating"),
    Kind.TERMINATED: Row(Family.POWER, "instance is terminated", "InstanceTerminating"),
}
if _without_row := set(Kind) - _ROWS.keys():
    raise TypeError(f"core/model/kinds.py has no row for {', '.join(_without_row)}")

REASONS = tuple(kind for kind in Kind if kind.row.event_reason)
MAINTENANCE = tuple(kind for kind in Kind if kind.row.family is Family.MAINTENANCE)
VOLUNTARY = tuple(kind for kind in Kind if kind.row.is_voluntary)

UP = (Kind.PENDING, Kind.RUNNING)
DOWN = (Kind.STOPPING, Kind.STOPPED, Kind.SHUTTING_DOWN, Kind.TERMINATED)
OFF = (Kind.STOPPED, Kind.TERMINATED)
STATES = (*UP, *DOWN)  # in the order that an instance goes through them
