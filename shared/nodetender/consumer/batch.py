"""What the instances of one batch share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from queue import SimpleQueue

from nodetender.aws.notifier import Notification
from nodetender.consumer.heartbeat_timeouts import HeartbeatTimeouts
from nodetender.consumer.lanes import Lanes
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
    lanes: Mapping[str, Lanes]  # by cluster
    heartbeat_timeouts: HeartbeatTimeouts
    follow_ups: SimpleQueue[FollowUp] = field(default_factory=SimpleQueue)
    pools: dict[str, str] = field(default_factory=dict)  # by UID: the instance that updates it for all
    notifications: list[Notification] = field(default_factory=list)

    @property
    def answers_by(self) -> datetime:
        """When to stop waiting for calls, so that what they did is still logged and handed on."""
        return self.stop_at - timedelta(seconds=1)
