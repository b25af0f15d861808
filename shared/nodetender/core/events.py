"""Parse: an SQS body becomes looks, by one table of models. A new event is a model and a row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from nodetender.core.model.notices import (
    INSTANCE_ID,
    NOTICE_PERIOD,
    Hook,
    InstanceId,
    Kind,
    Notice,
    Text,
    Time,
    Value,
)
from nodetender.core.model.requests import VERSION_KEY, Request

MAX_BODY = 1024 * 1024  # that SQS allows
HEARTBEAT = "heartbeat"

Notices = Iterator[tuple[str, Notice]]


class Unreadable(ValueError):
    """No retry can help, so the message goes to the dead-letter queue."""


@dataclass(frozen=True)
class Scope:
    """Which events are this installation's to act on."""

    region: str
    hook_names: frozenset[str]


@dataclass(frozen=True)
class Parsed:
    kind: str  # for counting
    requests: tuple[Request, ...] = ()
    event_id: str = ""


def parse(body: str, scope: Scope) -> Parsed:
    if len(body) > MAX_BODY:
        raise Unreadable("Message: body: is larger than 1 MiB")
    try:
        message = _OBJECT.validate_json(body)
        if VERSION_KEY in message:
            look = Request.model_validate(message)
            return Parsed("sweep" if look.swept else "follow-up", (look,))
        event = Envelope.model_validate(message)
        if (event.source, event.detail_type) not in _EVENTS:
            return Parsed("other", event_id=event.id)
        kind, model = _EVENTS[event.source, event.detail_type]
        notices = dict(model.model_validate(event.detail).notices(event, scope))
        looks = tuple(
            Request.about(instance_id, notices=(notice,)) for instance_id, notice in notices.items()
        )
        return Parsed(kind, looks, event.id)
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
        deadline = self.termination or event.time + NOTICE_PERIOD
        yield self.instance_id, event.notice(Kind.RESERVATION, deadline=deadline)


class RebalanceRecommendation(InstanceDetail):
    def notices(self, event: Envelope, scope: Scope) -> Notices:
        yield self.instance_id, event.notice(Kind.REBALANCE)


class TerminateHook(Detail):
    instance_id: InstanceId = Field(alias="EC2InstanceId")
    group: str = Field(alias="AutoScalingGroupName")
    name: str = Field(alias="LifecycleHookName")
    token: str | None = Field(None, alias="LifecycleActionToken")
    destination: str | None = Field(None, alias="Destination")

    def notices(self, event: Envelope, scope: Scope) -> Notices:
        if self.name in scope.hook_names:
            to_warm_pool = self.destination == "WarmPool"
            hook = Hook(group=self.group, name=self.name, token=self.token, to_warm_pool=to_warm_pool)
            yield self.instance_id, event.notice(Kind.HOOK, hook=hook)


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

_EVENTS: dict[tuple[str, str], tuple[str, type[Detail]]] = {
    ("aws.ec2", "EC2 Instance State-change Notification"): ("state-change", StateChange),
    ("aws.ec2", "EC2 Spot Instance Interruption Warning"): ("spot", SpotWarning),
    ("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"): (
        "reservation",
        ReservationWarning,
    ),
    ("aws.ec2", "EC2 Instance Rebalance Recommendation"): ("rebalance", RebalanceRecommendation),
    ("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action"): ("hook", TerminateHook),
    ("aws.autoscaling", "EC2 Instance Launch Successful"): ("in-service", LaunchSuccess),
    ("aws.health", "AWS Health Event"): ("health", HealthEvent),
    ("aws.events", "Scheduled Event"): (HEARTBEAT, Detail),
}
