"""What EC2 says about instances. An error is raised, and never reads as "no such instance"."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from nodetender.aws.clients import Aws, calling, error_code
from nodetender.core.model.kinds import UP, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import GROUP_TAG, Instance, NoInstance
from nodetender.errors import Failure

IDS_PER_CALL = 150  # EC2 takes at most 200 filter values

Answer = Instance | NoInstance | Failure

_EVENT_CODES = {
    "instance-retirement": Kind.RETIREMENT,
    "instance-stop": Kind.RETIREMENT,
    "instance-reboot": Kind.REBOOT,
    "system-reboot": Kind.REBOOT,
    "system-maintenance": Kind.REBOOT,
}
_SERVER_ERRORS = ("InternalError", "InternalFailure", "ServerInternal", "ServiceUnavailable", "Unavailable")


class _Check(NamedTuple):
    words: str
    key: str
    filter: str


_CHECKS = (
    _Check("system", "SystemStatus", "system-status.status"),
    _Check("instance", "InstanceStatus", "instance-status.status"),
    _Check("attached EBS", "AttachedEbsStatus", "attached-ebs-status.status"),
)


class Ec2:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def look_up(self, ids: Collection[str]) -> dict[str, Answer]:
        """An answer for each id. Through a filter, an unknown id does not fail the others."""
        ordered = sorted(ids)
        answers: dict[str, Answer] = {}
        for start in range(0, len(ordered), IDS_PER_CALL):
            answers |= self._look_up(ordered[start : start + IDS_PER_CALL], splits=4)
        return answers

    def by_explicit_id(self, instance_id: str) -> Instance | NoInstance:
        """Sees instances that a list may hide."""
        try:
            return next(self._describe(InstanceIds=[instance_id]), NoInstance.ABSENT)
        except Failure as failure:
            if error_code(failure) in ("InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed"):
                return NoInstance.ABSENT
            raise

    def members_of(self, group: str) -> list[Instance]:
        literal = group.replace("\\", "\\\\").replace("*", "\\*").replace("?", "\\?")
        return list(self._filtered({f"tag:{GROUP_TAG}": [literal], "instance-state-name": list(UP)}))

    def launched_into(self, reservation_id: str) -> list[Instance]:
        return list(
            self._filtered({"capacity-reservation-id": [reservation_id], "instance-state-name": list(UP)})
        )

    def scheduled(self, now: datetime, instance_id: str | None = None) -> dict[str, tuple[Notice, ...]]:
        """Scheduled maintenance by instance, of one instance or of all that run."""
        found = defaultdict(list)
        for status in self._statuses(instance_id, {"event.code": list(_EVENT_CODES)}):
            for event in status.get("Events", ()):
                if event["Code"] in _EVENT_CODES and event.get("NotBefore"):
                    found[status["InstanceId"]].append(_maintenance(event, now))
        return {id: _without_replaced(notices) for id, notices in found.items()}

    def failed_checks(self, instance_id: str | None = None) -> dict[str, Notice]:
        """Likewise. A notice bears the time since when a check has failed."""
        statuses = self._statuses(instance_id, {check.filter: ["impaired"] for check in _CHECKS})
        return {status["InstanceId"]: notice for status in statuses if (notice := _impairment(status))}

    def _statuses(self, instance_id: str | None, any_of: dict[str, list[str]]) -> Iterator[dict[str, Any]]:
        """EC2 wants all of a call's filters to match, so each needs a call of its own."""
        listings = [
            {"Filters": [{"Name": name, "Values": values}], "PaginationConfig": {"PageSize": 1000}}
            for name, values in any_of.items()
        ]
        with calling("read instances' status from EC2"):
            pages = self._aws.client("ec2").get_paginator("describe_instance_status")
            for request in [{"InstanceIds": [instance_id]}] if instance_id else listings:
                for page in pages.paginate(**request):
                    yield from page["InstanceStatuses"]

    def _look_up(self, ids: list[str], splits: int) -> dict[str, Answer]:
        try:
            listed = {instance.id: instance for instance in self._filtered({"instance-id": ids})}
        except Failure as failure:
            # In a zone outage, one id from that zone fails the whole call.
            if splits and len(ids) > 1 and error_code(failure) in _SERVER_ERRORS:
                half = len(ids) // 2
                return self._look_up(ids[:half], splits - 1) | self._look_up(ids[half:], splits - 1)
            return dict.fromkeys(ids, failure)
        return {id: listed.get(id, NoInstance.ABSENT) for id in ids}

    def _filtered(self, filters: dict[str, list[str]]) -> Iterator[Instance]:
        # Lists hide Auto Mode's instances. Other partitions may not know the parameter, and would refuse it.
        hidden_too = (
            {"IncludeManagedResources": True} if self._aws.client("ec2").meta.partition == "aws" else {}
        )
        return self._describe(
            Filters=[{"Name": name, "Values": values} for name, values in filters.items()],
            PaginationConfig={"PageSize": 1000},
            **hidden_too,
        )

    def _describe(self, **request: Any) -> Iterator[Instance]:
        with calling("describe instances"):
            for page in self._aws.client("ec2").get_paginator("describe_instances").paginate(**request):
                for reservation in page["Reservations"]:
                    yield from map(_instance, reservation["Instances"])


def _instance(found: dict[str, Any]) -> Instance:
    return Instance(
        id=found["InstanceId"],
        state=Kind(found["State"]["Name"]),
        launched=found["LaunchTime"],
        hibernates=found.get("HibernationOptions", {}).get("Configured", False)
        or found.get("StateReason", {}).get("Code") == "Client.UserInitiatedHibernate",
        tags={tag["Key"]: tag.get("Value", "") for tag in found.get("Tags", ())},
        vpc_id=found.get("VpcId"),
        dns_name=found.get("PrivateDnsName"),
        address=found.get("PrivateIpAddress"),
        zone_id=found.get("Placement", {}).get("AvailabilityZoneId"),
    )


def _impairment(status: dict[str, Any]) -> Notice | None:
    """Only `impaired` is evidence: `insufficient-data` and `initializing` are not."""
    since = {
        check.words: detail["ImpairedSince"]
        for check in _CHECKS
        if status.get(check.key, {}).get("Status") == "impaired"
        for detail in status[check.key].get("Details", ())
        if detail.get("ImpairedSince")
    }
    return Notice(kind=Kind.IMPAIRED, time=min(since.values()), about=", ".join(since)) if since else None


def _maintenance(event: dict[str, Any], now: datetime) -> Notice:
    return Notice(
        kind=_EVENT_CODES[event["Code"]],
        time=now,
        deadline=event["NotBefore"],
        end=event.get("NotAfter"),
        maintenance_id=event.get("InstanceEventId") or event["Code"],
        # EC2 keeps listing such events for up to a week.
        over=event.get("Description", "").startswith(("[Completed]", "[Canceled]", "[Cancelled]")),
    )


def _without_replaced(notices: list[Notice]) -> tuple[Notice, ...]:
    """A cancelled event says nothing about a date for which another is still scheduled."""
    active = {(notice.kind, notice.deadline) for notice in notices if not notice.over}
    return tuple(
        notice for notice in notices if not notice.over or (notice.kind, notice.deadline) not in active
    )
