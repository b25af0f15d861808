"""AWS Health announces the maintenance that EC2 has scheduled, so EC2 lists what is announced here."""

from contextlib import suppress
from datetime import datetime

from botocore.utils import parse_to_aware_datetime

from nodetender_local.aws.ec2 import Backend
from nodetender_local.events import Event

# EC2's code, by Health's without its prefix.
_CODES = {
    "INSTANCE_RETIREMENT_SCHEDULED": "instance-retirement",
    "INSTANCE_RETIREMENT_EXPEDITED": "instance-retirement",
    "INSTANCE_TERMINATION_SCHEDULED": "instance-retirement",
    "INSTANCE_STOP_SCHEDULED": "instance-stop",
    "INSTANCE_REBOOT_MAINTENANCE_SCHEDULED": "instance-reboot",
    "INSTANCE_REBOOT_FLEXIBLE_MAINTENANCE_SCHEDULED": "instance-reboot",
    "SYSTEM_REBOOT_MAINTENANCE_SCHEDULED": "system-reboot",
    "INSTANCE_POWER_MAINTENANCE_SCHEDULED": "system-maintenance",
    "INSTANCE_NETWORK_MAINTENANCE_SCHEDULED": "system-maintenance",
    "DEDICATED_HOST_RETIREMENT_SCHEDULED": "instance-retirement",
    "DEDICATED_HOST_ACCESSREVOKED_RETIREMENT_SCHEDULED": "instance-retirement",
    "DEDICATED_HOST_POWER_MAINTENANCE_SCHEDULED": "system-maintenance",
    "DEDICATED_HOST_NETWORK_MAINTENANCE_SCHEDULED": "system-maintenance",
}


def schedule_in(ec2: Backend, event: Event) -> None:
    """Of several updates the latest counts, in whatever order they come. A malformed one changes nothing."""
    with suppress(KeyError, TypeError, AttributeError, ValueError, OverflowError):
        detail = event["detail"]
        code = _CODES.get(detail["eventTypeCode"].removeprefix("AWS_EC2_").removeprefix("PERSISTENT_"))
        here = detail.get("eventRegion", ec2.region_name) == ec2.region_name
        if not (
            code and here and (detail["service"], detail["eventTypeCategory"]) == ("EC2", "scheduledChange")
        ):
            return
        start, end = (
            parse_to_aware_datetime(detail["startTime"]),
            detail.get("endTime") and parse_to_aware_datetime(detail["endTime"]),
        )
        for entity in detail["affectedEntities"]:
            instance_id = entity["entityValue"].rpartition("/")[2]
            over = detail.get("statusCode") == "closed" or entity.get("status") == "RESOLVED"
            _update(ec2, instance_id, event, code, (start, end), over)


def _update(
    ec2: Backend,
    instance_id: str,
    event: Event,
    code: str,
    window: tuple[datetime, datetime | None],
    over: bool,
) -> None:
    arn, sent = event["detail"].get("eventArn", code), parse_to_aware_datetime(event["time"])
    listed = ec2.scheduled_events[instance_id]
    if old := next((one for one in listed if one.get("arn") == arn), None):
        # Times are in whole seconds. In a tie, what has ended stays so.
        if sent < old["changed"] or (sent == old["changed"] and old["Description"].startswith("[")):
            return
        listed.remove(old)
    new = ec2.schedule(instance_id, code, *window)
    if over:
        ec2.end(new, "Canceled")
    new |= {"arn": arn, "changed": sent, "InstanceEventId": (old or new)["InstanceEventId"]}
