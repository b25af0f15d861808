"""EC2: fast enough for thousands of instances, and with the things that only AWS can make happen."""

import copy
import secrets
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from ipaddress import ip_address
from itertools import count
from typing import Any, Literal

from moto.core.responses import ActionResult, EmptyResult, PaginatedResult
from moto.ec2.exceptions import EC2ClientError, InvalidInstanceIdError
from moto.ec2.models import EC2Backend
from moto.ec2.models.instances import Instance as MotoInstance
from moto.ec2.models.instances import InstanceState, Reservation
from moto.ec2.responses import EC2Response
from moto.ec2.utils import filter_dict_attribute_mapping, filter_reservations

from nodetender_local.aws.capacity_blocks import CapacityBlock
from nodetender_local.builders import IMAGE, Instance

_MAX_FILTER_VALUES = 200
_STATE_CODES = {
    "pending": 0,
    "running": 16,
    "shutting-down": 32,
    "terminated": 48,
    "stopping": 64,
    "stopped": 80,
}
# By the start of their filters' names.
_CHECKS = {"system": "SystemStatus", "instance": "InstanceStatus", "attached-ebs": "AttachedEbsStatus"}

filter_dict_attribute_mapping["capacity-reservation-id"] = "capacity_reservation_id"
MotoInstance.capacity_reservation_id = None  # type: ignore[attr-defined]


class Backend(EC2Backend):
    def __init__(self, region_name: str, account_id: str) -> None:
        super().__init__(region_name, account_id)
        self.scheduled_events: dict[str, list[dict[str, Any]]] = defaultdict(list)  # by instance id
        # By instance id, then by check (`system`, `instance` or `attached-ebs`): since when it fails.
        self.failed_checks: dict[str, dict[str, datetime]] = defaultdict(dict)
        self.capacity_blocks: list[CapacityBlock] = []
        self._addresses = (str(ip_address("10.0.0.10") + offset) for offset in count())

    def launch(
        self,
        cluster: str | None = None,
        *,
        tags: Mapping[str, str] | None = None,
        address: str | None = None,
        spot: bool = False,
        hibernation: bool = False,
        launched: datetime | None = None,
        zone: str | None = None,
        block: CapacityBlock | None = None,
    ) -> Instance:
        """A running instance, with the tag of `cluster` if one is named."""
        cluster_tag = {f"kubernetes.io/cluster/{cluster}": "owned"} if cluster else {}
        [made] = self.run_instances(
            IMAGE,
            1,
            None,
            [],
            instance_type="m5.large",
            is_instance_type_default=True,  # spares a search of every type's offerings
            region_name=self.region_name,
            placement=zone,
            private_ip=address or next(self._addresses),
            tags={"instance": cluster_tag | dict(tags or {})},
            block_device_mappings=[],
            instance_market_options="spot" if spot else None,
            hibernation_options={"Configured": hibernation},
        ).instances
        made.launch_time = launched or made.launch_time
        if block:
            vars(made).update(capacity_reservation_id=block.id, lifecycle="capacity-block")
        return self.summary(made.id)

    def summary(self, instance_id: str) -> Instance:
        """What the builders need to know of an instance."""
        found = self.get_instance(instance_id)
        return Instance(found.id, str(found.private_ip), str(found.availability_zone))

    def zone_id(self, zone: str) -> str:
        return str(self.get_zone_by_name(zone).zone_id)  # type: ignore[union-attr]

    def reserve_block(self, end: datetime, *, ultraserver: bool = False) -> CapacityBlock:
        """Nothing happens by itself as it ends: no warning is sent, and no instance is terminated."""
        self.capacity_blocks.append(block := CapacityBlock(end.replace(microsecond=0), ultraserver))
        return block

    def set_state(self, instance_id: str, state: str) -> None:
        """Also `pending`, `stopping` and `shutting-down`, which calls to the API pass through at once."""
        instance = self.get_instance(instance_id)
        if instance.state == "stopped" and state in ("pending", "running"):
            self._move_to_a_new_host(instance)
        instance._state = InstanceState(state, _STATE_CODES[state])

    def forget(self, instance_id: str) -> None:
        """As EC2 does about an hour after a termination."""
        for reservation in list(self.reservations.values()):
            reservation.instances = [one for one in reservation.instances if one.id != instance_id]
            if not reservation.instances:
                del self.reservations[reservation.id]

    def schedule(
        self, instance_id: str, code: str, start: datetime, end: datetime | None = None
    ) -> dict[str, Any]:
        """Adds a scheduled event, such as `instance-retirement` or `system-reboot`, and returns it."""
        event = {
            "InstanceEventId": f"instance-event-{secrets.token_hex(9)[:17]}",
            "Code": code,
            "Description": "The instance is scheduled for maintenance",
            "NotBefore": start,
            "NotAfter": end,
        }
        self.scheduled_events[instance_id].append(event)
        return event

    def end(self, event: dict[str, Any], how: Literal["Completed", "Canceled"]) -> None:
        """EC2 goes on listing it."""
        if not event["Description"].startswith("["):
            event["Description"] = f"[{how}] {event['Description']}"
            event["changed"] = datetime.now(UTC).replace(microsecond=0)

    def run_instances(self, *args: Any, **options: Any) -> Reservation:
        options["hibernation_options"] = options.get("hibernation_options") or {"Configured": False}
        made = super().run_instances(*args, **options)
        for instance in made.instances:
            vars(instance.placement)["availability_zone_id"] = self.zone_id(str(instance.availability_zone))
        return made

    def start_instances(self, instance_ids: list[str]) -> list[tuple[MotoInstance, InstanceState]]:
        started = super().start_instances(instance_ids)
        for instance, before in started:
            if before.name != "running":
                self._move_to_a_new_host(instance)
        return started

    def _move_to_a_new_host(self, instance: MotoInstance) -> None:
        instance.launch_time = datetime.now(UTC)
        self.failed_checks.pop(instance.id, None)
        for event in self.scheduled_events.get(instance.id, ()):
            self.end(event, "Completed")

    def _send_instance_state_change_notification(self, instance: MotoInstance) -> None:
        """None is sent, so that a lost event can be tried."""

    def _load_amis(self) -> None:
        """moto would search its sample images at every launch, so they wait until somebody asks."""

    def load_sample_images(self) -> None:
        if not self.amis:
            super()._load_amis()

    # moto copies every reservation, or reads every tag, to find one.

    def get_instance(self, instance_id: str) -> MotoInstance:
        for reservation in reversed(list(self.reservations.values())):
            for instance in reservation.instances:
                if instance.id == instance_id:
                    return instance
        raise InvalidInstanceIdError(instance_id)

    def get_reservations_by_instance_ids(
        self, instance_ids: list[str], filters: Any = None
    ) -> list[Reservation]:
        for instance_id in instance_ids:
            self.get_instance(instance_id)
        return filter_reservations(self.all_reservations({"instance-id": instance_ids}), filters or {})

    def all_reservations(self, filters: Any = None) -> list[Reservation]:
        if not (ids := set((filters or {}).get("instance-id", ()))):
            return super().all_reservations(filters)
        named = [one for one in list(self.reservations.values()) if any(i.id in ids for i in one.instances)]
        return filter_reservations([copy.copy(one) for one in named], filters)

    def describe_tags(self, filters: dict[str, list[str]] | None = None) -> list[dict[str, str]]:
        match filters:
            case {"resource-id": [resource], **others} if not others and resource.startswith("i-"):
                tagged = {"resource_id": resource, "resource_type": "instance"}
                return [tagged | {"key": k, "value": v} for k, v in self.tags.get(resource, {}).items()]
        return super().describe_tags(filters)


class Responses(EC2Response):
    def describe_images(self) -> ActionResult:
        self.ec2_backend.load_sample_images()
        return super().describe_images()

    def describe_instance_status(self) -> ActionResult:
        backend: Backend = self.ec2_backend
        filters: dict[str, Any] = self._filters_from_querystring()
        codes = filters.pop("event.code", None)
        wanted = {key: filters.pop(f"{check}-status.status", None) for check, key in _CHECKS.items()}
        instances = backend.describe_instance_status(
            self._get_param("InstanceIds", []),
            bool(self._get_param("IncludeAllInstances")),
            [{"name": name, "values": values} for name, values in filters.items()],
        )
        statuses = []
        for instance in instances:
            events = backend.scheduled_events.get(instance.id, [])
            status = _status_of(instance, events, backend.failed_checks.get(instance.id, {}))
            if any(values and status[key]["Status"] not in values for key, values in wanted.items()):
                continue
            if codes is None or any(fnmatchcase(one["Code"], code) for one in events for code in codes):
                statuses.append(status)
        result = PaginatedResult if self._get_param("MaxResults") else ActionResult
        return result({"InstanceStatuses": statuses})

    def report_instance_status(self) -> ActionResult:
        """On AWS this is only feedback. Here it stands in for the instance check, from `StartTime`."""
        for instance_id in self._get_param("Instances", []):
            failed = self.ec2_backend.failed_checks[self.ec2_backend.get_instance(instance_id).id]
            if self._get_param("Status") == "impaired":
                failed["instance"] = (self._get_param("StartTime") or datetime.now(UTC)).replace(tzinfo=UTC)
            else:
                failed.clear()
        return EmptyResult()

    def describe_capacity_reservations(self) -> ActionResult:
        states = self._filters_from_querystring().get("state")
        listed = [one.as_reservation() for one in self.ec2_backend.capacity_blocks]
        named = self._named(listed, "CapacityReservationId")
        return ActionResult(
            {"CapacityReservations": [one for one in named if not states or one["State"] in states]}
        )

    def describe_capacity_blocks(self) -> ActionResult:
        listed = [one.as_block() for one in self.ec2_backend.capacity_blocks]
        return ActionResult({"CapacityBlocks": self._named(listed, "CapacityBlockId")})

    def _named(self, listed: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
        ids = set(self._get_param(f"{key}s", []))
        if unknown := ids - {one[key] for one in listed}:
            raise EC2ClientError(f"Invalid{key}.NotFound", f"The ID '{min(unknown)}' does not exist")
        return [one for one in listed if not ids or one[key] in ids]

    def _filters_from_querystring(self) -> dict[str, str]:
        filters = super()._filters_from_querystring()
        if sum(map(len, filters.values())) > _MAX_FILTER_VALUES:
            raise EC2ClientError(
                "FilterLimitExceeded",
                f"The maximum number of filter values specified on a single call is {_MAX_FILTER_VALUES}",
            )
        return filters


def _status_of(
    instance: MotoInstance, events: list[dict[str, Any]], failed: Mapping[str, datetime]
) -> dict[str, Any]:
    return {
        "InstanceId": instance.id,
        "AvailabilityZone": instance.availability_zone,
        "InstanceState": instance.instance_state,
        "Events": events or None,
        **{key: _result_of_check(instance, failed.get(check)) for check, key in _CHECKS.items()},
    }


def _result_of_check(instance: MotoInstance, failing_since: datetime | None) -> dict[str, Any]:
    if not (failing_since and instance.is_running()):
        return instance.instance_status
    detail = {"Name": "reachability", "Status": "failed", "ImpairedSince": failing_since}
    return {"Status": "impaired", "Details": [detail]}
