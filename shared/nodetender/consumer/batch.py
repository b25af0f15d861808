"""What the instances of one batch share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from queue import SimpleQueue

from nodetender.aws.notifier import Notification
from nodetender.core.model.requests import FollowUp
from nodetender.locate.fleet import Fleet
from nodetender.locate.instance_cache import InstanceCache
from nodetender.telemetry import Telemetry


@dataclass(frozen=True)
class Batch:
    fleet: Fleet
    telemetry: Telemetry
    instances: InstanceCache
    forward: Callable[[str, str], bool]  # an event to a queue, if the batch has one with that id
    now: Callable[[], datetime]
    stop_at: datetime
    follow_ups: SimpleQueue[FollowUp] = field(default_factory=SimpleQueue)
    pools: dict[str, str] = field(default_factory=dict)  # by UID: the instance that updates it for all
    notifications: list[Notification] = field(default_factory=list)
