"""An SQS body becomes requests, by one table of events. The stack's EventBridge rules come from it too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import NOTICE_PERIOD, SHORTEST_NOTICE, Hook, Notice
from nodetender.core.model.requests import VERSION_KEY, Request
from nodetender.core.model.values import INSTANCE_ID, InstanceId, Text, Time, Value

MAX_BODY = 1024 * 1024  # that SQS allows
CANARY = "heartbeat"  # the scheduled test event, by the name that its metric has

Notices = Iterator[tuple[str, Notice]]


class Unreadable(ValueError):
    """No retry can help, so the message goes to the dead-letter queue."""


@dataclass(frozen=True)
class Scope:
    """Which events are this installation's to act on."""

    region: str
    hook_names: frozenset[str]
    launch_hook_names: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Parsed:
    kind: str  # for counting
    requests: tuple[Request, ...] = ()
    event_id: str = ""
    capacity_block: str | None = None  # its warning names no instance, so EC2 has to be asked


def parse(body: str, scope: Scope, received: datetime | None = None) -> Parsed:
    if len(body) > MAX_BODY:
        raise Unreadable("Message: body: is larger than 1 MiB")
    try:
        message = _OBJECT.validate_json(body)
        if VERSION_KEY in message:
            request = Request.model_validate(message)
            return Parsed("sweep" if request.swept else "follow-up", (request,))
        event = Envelope.model_validate(message)
        # Or else an event that is dated ahead would outlast the start that should end it.
        if received and event.time > received:
            event = event.model_copy(update={"time": received.replace(microsecond=0)})
        if not (known := _BY_ENVELOPE.get((event.source, event.detail_type))):
            return Parsed("other", event_id=event.id)
        detail = known.model.model_validate(event.detail)
        notices = dict(detail.notices(event, scope))
        requests = tuple(Request.about(id, notices=(notice,)) for id, notice in notices.items())
        block = detail.reservation_id if isinstance(detail, CapacityBlockWarning) else None
        return Parsed(known.counted_as, requests, event.id, block)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        key = ".".join(map(str, error["loc"]))
        raise Unreadable(f"{invalid.title}: {key or 'body'}: {error['msg']}"[:500]) from None


class Envelope(Value):
    id: Text = ""
    source: str
    detail_type: str = Field(alias="detail-type")
    time: Time
    detail: dict[str, Any]

    def notice(self, kind: Kind, **more: Any) -> Notice:
        return Notice(kind=kind, time=self.time, event_id=self.id, **more)


class Detail(Value):
    def notices(self, event: Envelope, scope: Scope) -> Notices:
        yield from ()


class InstanceDetail(Detail):
    instance_id: InstanceId = Field(alias="instance-id")


class StateChange(InstanceDetail):
    state: Literal["pending", "running", "stopping", "stopped", "shutting-down", "terminated"]

    def notices(self, event: Envelope, scope: Scope) -> Notices:
        yield self.instance_id, event.notice(Kind(self.state))


class SpotWarning(InstanceDetail):
    action: str = Field("terminate", alias="instance-action")

    def notices(self, event: Envelope, scope: Scope) -> Notices:
        kind = Kind.HIBERNATE if self.action == "hibernate" else Kind.SPOT
        yield self.instance_id, event.notice(kind, deadline=event.time + NOTICE_PERIOD)


class ReservationWarning(InstanceDetail):
    termination: Time | None = Field(None, alias="instance-termination-time")

    def notices(self, event: Envelope, scope: Scope) -> Notices:
        # A Capacity Block's instance is warned as it is terminated. Its pods are told all the same.
        deadline = max(self.termination or event.time + NOTICE_PERIOD, event.time + SHORTEST_NOTICE)
        yield self.instance_id, event.notice(Kind.RESERVATION, deadline=deadline)


class CapacityBlockWarning(Detail):
    """Its `end-date` is not read, since the block may have been extended."""

    reservation_id: str = Field(alias="capacity-reservation-id", pattern=r"^cr-[0-9a-f]{8,17}$")


class RebalanceRecommendation(InstanceDetail):
    def notices(self, event: Envelope, scope: Scope) -> Notices:
        yield self.instance_id, event.notice(Kind.REBALANCE)


class LifecycleAction(Detail):
    instance_id: InstanceId = Field(alias="EC2InstanceId")
    group: str = Field(alias="AutoScalingGroupName")
    name: str = Field(alias="LifecycleHookName")
    token: str | None = Field(None, alias="LifecycleActionToken")
    destination: str | None = Field(None, alias="Destination")

    @property
    def hook(self) -> Hook:
        to_warm_pool = self.destination == "WarmPool"
        return Hook(group=self.group, name=self.name, token=self.token, to_warm_pool=to_warm_pool)


class TerminateHook(LifecycleAction):
    def notices(self, event: Envelope, scope: Scope) -> Notices:
        if self.name in scope.hook_names:
            yield self.instance_id, event.notice(Kind.HOOK, hook=self.hook)


class LaunchHook(LifecycleAction):
    def notices(self, event: Envelope, scope: Scope) -> Notices:
        if self.name in scope.launch_hook_names:
            yield self.instance_id, event.notice(Kind.LAUNCH, launch_hook=self.hook)


class LaunchSuccess(Detail):
    instance_id: InstanceId = Field(alias="EC2InstanceId")
    destination: str | None = Field(None, alias="Destination")

    def notices(self, event: Envelope, scope: Scope) -> Notices:
        if self.destination != "WarmPool":
            yield self.instance_id, event.notice(Kind.IN_SERVICE)


def _email_date(value: Any) -> Any:
    if not isinstance(value, str) or re.match(r"\d{4}-", value):
        return value
    try:
        time = parsedate_to_datetime(value)
    except OverflowError as error:
        raise ValueError("is not a date") from error
    return time if time.tzinfo else time.replace(tzinfo=UTC)


HealthTime = Annotated[Time, BeforeValidator(_email_date)]

# A code that is not here disrupts nothing.
_MAINTENANCE_CODES = {
    "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED": Kind.RETIREMENT,
    "AWS_EC2_INSTANCE_RETIREMENT_EXPEDITED": Kind.RETIREMENT,
    "AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_SCHEDULED": Kind.RETIREMENT,
    "AWS_EC2_PERSISTENT_INSTANCE_RETIREMENT_EXPEDITED": Kind.RETIREMENT,
    "AWS_EC2_INSTANCE_STOP_SCHEDULED": Kind.RETIREMENT,
    "AWS_EC2_INSTANCE_TERMINATION_SCHEDULED": Kind.RETIREMENT,
    "AWS_EC2_INSTANCE_REBOOT_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_INSTANCE_REBOOT_FLEXIBLE_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_INSTANCE_POWER_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_PERSISTENT_INSTANCE_POWER_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_INSTANCE_NETWORK_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    # These count for the instances that they name. One that names only the host is left to EC2's own list.
    "AWS_EC2_DEDICATED_HOST_RETIREMENT_SCHEDULED": Kind.RETIREMENT,
    "AWS_EC2_DEDICATED_HOST_ACCESSREVOKED_RETIREMENT_SCHEDULED": Kind.RETIREMENT,
    "AWS_EC2_DEDICATED_HOST_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_DEDICATED_HOST_POWER_MAINTENANCE_SCHEDULED": Kind.REBOOT,
    "AWS_EC2_DEDICATED_HOST_NETWORK_MAINTENANCE_SCHEDULED": Kind.REBOOT,
}


class Entity(Value):
    value: str = Field("", alias="entityValue")
    status: str | None = None


class HealthEvent(Detail):
    arn: str = Field("", alias="eventArn")
    service: str
    code: str = Field(alias="eventTypeCode")
    category: str = Field("scheduledChange", alias="eventTypeCategory")
    status: str | None = Field(None, alias="statusCode")
    region: str | None = Field(None, alias="eventRegion")
    start: HealthTime | None = Field(None, alias="startTime")
    end: HealthTime | None = Field(None, alias="endTime")
    entities: tuple[Entity, ...] | None = Field(None, alias="affectedEntities")

    def notices(self, event: Envelope, scope: Scope) -> Notices:
        kind = _MAINTENANCE_CODES.get(self.code)
        # A backup copy is delivered in one Region and is about another.
        here = self.region in (None, scope.region)
        if not (kind and here and self.service == "EC2" and self.category == "scheduledChange"):
            return
        for entity in self.entities or ():
            if match := re.fullmatch(rf"(?:arn:\S*:instance/)?({INSTANCE_ID})", entity.value):
                over = self.status == "closed" or entity.status == "RESOLVED"
                yield (
                    match[1],
                    event.notice(kind, deadline=self.start, end=self.end, maintenance_id=self.arn, over=over),
                )


_OBJECT = TypeAdapter(dict[str, Any], config={"title": "Message"})


@dataclass(frozen=True)
class Route:
    """An EventBridge rule. Its name is part of a logical id."""

    name: str
    urgent: bool = False  # it targets the warnings queue
    # A pattern never matches an event that lacks one of its keys, so name only keys that every version has.
    detail: dict[str, list[str]] | None = None


@dataclass(frozen=True)
class EventType:
    source: str
    detail_type: str
    model: type[Detail]
    counted_as: str
    route: Route | None  # None where the stack makes the rule in another way


_INTERRUPTIONS = Route("Interruptions", urgent=True)
_HOOKS = Route("Hooks", urgent=True)
_LAUNCH_HOOKS = Route("LaunchHooks")
_REBALANCE = Route("Rebalance")
_MAINTENANCE = Route("Maintenance", detail={"service": ["EC2"], "eventTypeCategory": ["scheduledChange"]})
_WARM_POOL_RETURNS = Route("WarmPoolReturns", detail={"Origin": ["WarmPool"]})

EVENT_TYPES = (
    EventType("aws.ec2", "EC2 Instance State-change Notification", StateChange, "state-change", None),
    EventType("aws.ec2", "EC2 Spot Instance Interruption Warning", SpotWarning, "spot", _INTERRUPTIONS),
    EventType(
        "aws.ec2",
        "EC2 Capacity Reservation Instance Interruption Warning",
        ReservationWarning,
        "reservation",
        _INTERRUPTIONS,
    ),
    *(
        EventType("aws.ec2", spelling, CapacityBlockWarning, "capacity-block", _INTERRUPTIONS)
        for spelling in ("Capacity Block Expiration Warning", "Capacity Block Reservation Expiration Warning")
    ),
    EventType("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", TerminateHook, "hook", _HOOKS),
    EventType("aws.autoscaling", "EC2 Instance-launch Lifecycle Action", LaunchHook, "launch", _LAUNCH_HOOKS),
    EventType(
        "aws.ec2", "EC2 Instance Rebalance Recommendation", RebalanceRecommendation, "rebalance", _REBALANCE
    ),
    EventType("aws.health", "AWS Health Event", HealthEvent, "health", _MAINTENANCE),
    EventType(
        "aws.autoscaling", "EC2 Instance Launch Successful", LaunchSuccess, "in-service", _WARM_POOL_RETURNS
    ),
    EventType("aws.events", "Scheduled Event", Detail, CANARY, None),
)
_BY_ENVELOPE = {(one.source, one.detail_type): one for one in EVENT_TYPES}


def patterns(*, urgent: bool) -> dict[str, dict[str, Any]]:
    """The pattern of each rule that targets one of the two queues, by the rule's name."""
    found: dict[str, dict[str, Any]] = {}
    for one in EVENT_TYPES:
        if one.route and one.route.urgent is urgent:
            detail = {"detail": one.route.detail} if one.route.detail else {}
            pattern = found.setdefault(one.route.name, {"source": [], "detail-type": [], **detail})
            pattern["source"] = sorted({*pattern["source"], one.source})
            pattern["detail-type"].append(one.detail_type)
    return found
