"""AWS's events as EventBridge delivers them: plain envelopes, for a parser, a queue or `stack.put`."""

import uuid
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from typing import Any

from nodetender_local.identities import ACCOUNT, REGION

Event = dict[str, Any]

RETIREMENT = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED"
REBOOT = "AWS_EC2_INSTANCE_REBOOT_MAINTENANCE_SCHEDULED"
LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING"
TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"


def envelope(
    source: str,
    detail_type: str,
    detail: dict[str, Any],
    *resources: str,
    time: datetime | None = None,
    region: str = REGION,
) -> Event:
    """Every builder below passes `time` (by default, now) and `region` on to this one."""
    return {
        "version": "0",
        "id": str(uuid.uuid4()),
        "detail-type": detail_type,
        "source": source,
        "account": ACCOUNT,
        "time": timestamp(time or datetime.now(UTC)),
        "region": region,
        "resources": list(resources),
        "detail": detail,
    }


def timestamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def state_change(instance_id: str, state: str, **common: Any) -> Event:
    detail = {"instance-id": instance_id, "state": state}
    arn = _instance_arn(instance_id, common)
    return envelope("aws.ec2", "EC2 Instance State-change Notification", detail, arn, **common)


def spot_warning(instance_id: str, action: str = "terminate", **common: Any) -> Event:
    detail = {"instance-id": instance_id, "instance-action": action}
    arn = _spot_arn(instance_id, common)
    return envelope("aws.ec2", "EC2 Spot Instance Interruption Warning", detail, arn, **common)


def rebalance(instance_id: str, **common: Any) -> Event:
    detail = {"instance-id": instance_id}
    arn = _spot_arn(instance_id, common)
    return envelope("aws.ec2", "EC2 Instance Rebalance Recommendation", detail, arn, **common)


def reservation_warning(instance_id: str, deadline: datetime | None = None, **common: Any) -> Event:
    deadline = deadline or (common.get("time") or datetime.now(UTC)) + timedelta(minutes=2)
    detail = {
        "instance-id": instance_id,
        "instance-action": "terminate",
        "instance-termination-time": timestamp(deadline),
        "azId": "use1-az1",
    }
    kind = "EC2 Capacity Reservation Instance Interruption Warning"
    return envelope("aws.ec2", kind, detail, _instance_arn(instance_id, common), **common)


def capacity_block_warning(
    reservation_id: str = "cr-0123456789abcdef0", end: datetime | None = None, **common: Any
) -> Event:
    end = end or (common.get("time") or datetime.now(UTC)) + timedelta(minutes=40)
    detail = {"capacity-reservation-id": reservation_id, "end-date": timestamp(end)}
    arn = f"arn:aws:ec2:{_region(common)}:{ACCOUNT}:capacity-reservation/{reservation_id}"
    return envelope("aws.ec2", "Capacity Block Expiration Warning", detail, arn, **common)


def terminate_hook(
    instance_id: str,
    group: str = "workers",
    hook: str = "nodetender",
    *,
    token: str | None = None,
    destination: str = "EC2",
    **common: Any,
) -> Event:
    detail = _lifecycle_action(instance_id, group, hook, token) | {
        "LifecycleTransition": TERMINATING,
        "Origin": "AutoScalingGroup",
        "Destination": destination,
    }
    return _auto_scaling("EC2 Instance-terminate Lifecycle Action", detail, common)


def launch_hook(
    instance_id: str,
    group: str = "workers",
    hook: str = "nodetender-launch",
    *,
    token: str | None = None,
    origin: str = "EC2",
    destination: str = "AutoScalingGroup",
    **common: Any,
) -> Event:
    detail = _lifecycle_action(instance_id, group, hook, token) | {
        "LifecycleTransition": LAUNCHING,
        "Origin": origin,
        "Destination": destination,
    }
    return _auto_scaling("EC2 Instance-launch Lifecycle Action", detail, common)


def launch_successful(
    instance_id: str, group: str = "workers", origin: str = "WarmPool", **common: Any
) -> Event:
    detail = {
        "StatusCode": "InProgress",
        "AutoScalingGroupName": group,
        "ActivityId": str(uuid.uuid4()),
        "EC2InstanceId": instance_id,
        "Origin": origin,
        "Destination": "AutoScalingGroup",
    }
    return _auto_scaling("EC2 Instance Launch Successful", detail, common)


def maintenance(
    *instance_ids: str,
    code: str = RETIREMENT,
    start: datetime | None = None,
    end: datetime | None = None,
    status: str = "upcoming",
    detail: dict[str, Any] | None = None,
    **common: Any,
) -> Event:
    """An AWS Health event, by default two weeks ahead. Keys in `detail` replace the usual ones."""
    sent = common.get("time") or datetime.now(UTC)
    entity_status = "RESOLVED" if status == "closed" else "PENDING"
    # An update of an event keeps its ARN.
    name = uuid.uuid5(uuid.NAMESPACE_OID, " ".join([code, *instance_ids]))
    usual = {
        "eventArn": f"arn:aws:health:{_region(common)}::event/EC2/{code}/{code}_{name}",
        "service": "EC2",
        "eventScopeCode": "ACCOUNT_SPECIFIC",
        "communicationId": f"{uuid.uuid4().hex}-1",
        "eventTypeCode": code,
        "eventTypeCategory": "scheduledChange",
        "statusCode": status,
        "eventRegion": _region(common),
        "startTime": _health_time(start or sent + timedelta(days=14)),
        **({"endTime": _health_time(end)} if end else {}),
        "lastUpdatedTime": _health_time(sent),
        "eventDescription": [{"language": "en_US", "latestDescription": "Maintenance is scheduled."}],
        "affectedEntities": [{"entityValue": one, "status": entity_status} for one in instance_ids],
        "affectedAccount": ACCOUNT,
        "page": "1",
        "totalPages": "1",
        "backupEvent": "false",
    }
    return envelope("aws.health", "AWS Health Event", usual | (detail or {}), *instance_ids, **common)


def zonal_shift(zone_id: str = "use1-az2", **common: Any) -> Event:
    detail = {"version": "0.0.1", "data": "", "metadata": {"awayFrom": zone_id, "notes": ""}}
    return envelope("aws.arc-zonal-shift", "Autoshift In Progress", detail, **common)


def scheduled(rule: str = "heartbeat", **common: Any) -> Event:
    arn = f"arn:aws:events:{_region(common)}:{ACCOUNT}:rule/{rule}"
    return envelope("aws.events", "Scheduled Event", {}, arn, **common)


def _lifecycle_action(instance_id: str, group: str, hook: str, token: str | None) -> dict[str, Any]:
    return {
        "LifecycleActionToken": token or str(uuid.uuid4()),
        "AutoScalingGroupName": group,
        "LifecycleHookName": hook,
        "EC2InstanceId": instance_id,
    }


def _auto_scaling(kind: str, detail: dict[str, Any], common: dict[str, Any]) -> Event:
    name = detail["AutoScalingGroupName"]
    group = f"autoScalingGroup:{uuid.uuid5(uuid.NAMESPACE_OID, name)}:autoScalingGroupName/{name}"
    arn = f"arn:aws:autoscaling:{_region(common)}:{ACCOUNT}:{group}"
    return envelope("aws.autoscaling", kind, detail, arn, **common)


def _instance_arn(instance_id: str, common: dict[str, Any]) -> str:
    return f"arn:aws:ec2:{_region(common)}:{ACCOUNT}:instance/{instance_id}"


def _spot_arn(instance_id: str, common: dict[str, Any]) -> str:
    # As AWS sends it: a zone in the Region's place, and no account.
    return f"arn:aws:ec2:{_region(common)}a:instance/{instance_id}"


def _region(common: dict[str, Any]) -> str:
    return str(common.get("region", REGION))


def _health_time(time: datetime) -> str:
    return format_datetime(time.astimezone(UTC), usegmt=True)
