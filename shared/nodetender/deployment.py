"""What the stack and its functions must agree on."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

SETTINGS_FILE = "settings.json"  # at the root of the functions' asset

# A crash must not outlast a two-minute warning, so these are short and close together.
CONSUMER_TIMEOUT_SECONDS = 25
VISIBILITY_SECONDS = 30
SWEEP_TIMEOUT_SECONDS = 55
MAX_RECEIVES = 60  # outlasts 15 minutes of back-off
TRACKING_RULES = 24

NOTIFICATION_SOURCE = "nodetender"


def back_off_seconds(receives: int) -> int:
    return min(1 << min(receives - 1, 5), 20)


def only_from(account: str, region: str, pattern: Mapping[str, Any]) -> dict[str, Any]:
    """Other accounts and Regions may forward their events to this bus, and none is about our instances."""
    return {"account": [account], "region": [region], **pattern}


def state_change_pattern(instance_ids: Collection[str] | None = None) -> dict[str, Any]:
    """The rule pattern for state changes of these instances, or of all."""
    pattern: dict[str, Any] = {
        "source": ["aws.ec2"],
        "detail-type": ["EC2 Instance State-change Notification"],
    }
    if instance_ids is not None:
        # EventBridge refuses an empty list, so an empty rule names an id that cannot exist.
        pattern["detail"] = {"instance-id": sorted(instance_ids) or ["none"]}
    return pattern


@dataclass(frozen=True)
class Deployment:
    """The values known only at deploy time. They travel in the functions' environment."""

    name: str  # tells this installation's metrics from another's
    warnings_queue: str
    changes_queue: str
    dead_letter_queue: str
    tracking_rules: tuple[str, ...] = ()
    cluster_names: Mapping[str, str] = field(default_factory=dict)  # stand-in in the settings -> real name

    @property
    def account(self) -> str:
        """A queue's URL ends in its account and its name."""
        return self.warnings_queue.split("/")[-2]

    def to_environment(self) -> dict[str, str]:
        return {
            "POWERTOOLS_SERVICE_NAME": self.name,
            "NODETENDER_WARNINGS_QUEUE": self.warnings_queue,
            "NODETENDER_CHANGES_QUEUE": self.changes_queue,
            "NODETENDER_DEAD_LETTER_QUEUE": self.dead_letter_queue,
            "NODETENDER_TRACKING_RULES": " ".join(self.tracking_rules),
            "NODETENDER_CLUSTER_NAMES": json.dumps(self.cluster_names),
        }

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        return cls(
            name=environment["POWERTOOLS_SERVICE_NAME"],
            warnings_queue=environment["NODETENDER_WARNINGS_QUEUE"],
            changes_queue=environment["NODETENDER_CHANGES_QUEUE"],
            dead_letter_queue=environment["NODETENDER_DEAD_LETTER_QUEUE"],
            tracking_rules=tuple(environment.get("NODETENDER_TRACKING_RULES", "").split()),
            cluster_names=json.loads(environment.get("NODETENDER_CLUSTER_NAMES", "{}")),
        )
