"""A request asks for one instance to be reconciled. One that we queue ourselves is a follow-up.

Follow-ups outlive releases, and change by the same rules as the mark.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import model_validator

from nodetender.core.model.kinds import STATES
from nodetender.core.model.mark import Mark
from nodetender.core.model.notices import Notice
from nodetender.core.model.values import InstanceId, Time, Value, earliest

VERSION_KEY = "nodetender"
LONGEST_DELAY = timedelta(minutes=15)  # that SQS allows
# A first pass only cordons. Evicting a moment later, behind the rest of a storm's warnings, keeps pods
# from landing on the next doomed node.
EVICTION_DELAY = timedelta(seconds=1)
POLL = timedelta(seconds=5)  # well inside the shortest heartbeat timeout, 30 s
LONGEST_PAUSE = timedelta(seconds=30)  # between two passes over a drain


class KubeEvent(Value):
    """A Kubernetes Event about a Node, a NodeClaim or a pod."""

    kind: Literal["Node", "NodeClaim", "Pod"]
    name: str
    namespace: str = ""
    uid: str
    reason: str
    note: str
    time: Time
    warning: bool = True


class Request(Value):
    nodetender: Literal[1]
    instance_id: InstanceId
    notices: tuple[Notice, ...] = ()  # those not yet recorded on the Node
    since: Time | None = None  # when the first message was sent; an older scan may have missed the objects
    cluster: str | None = None
    node: str | None = None
    claims: tuple[str, ...] = ()
    mark: Mark | None = None  # a copy, which stands in if the Node vanishes or its mark is unreadable
    announcements: tuple[KubeEvent, ...] = ()  # put off, to keep them out of a storm's way
    swept: bool = False
    has_released_pods: bool = False  # the sweep found some on the Node, with nobody on them
    unrecorded: bool = False  # the mark could not be written, so the copy is the only record
    heartbeat_due: Time | None = None

    @model_validator(mode="after")
    def _one_instance(self) -> Self:
        if self.mark and self.mark.instance_id != self.instance_id:
            raise ValueError("carries the mark of another instance")
        return self

    @classmethod
    def about(cls, instance_id: str, **more: Any) -> Self:
        return cls(nodetender=1, instance_id=instance_id, **more)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)


@dataclass(frozen=True)
class FollowUp:
    request: Request
    at: datetime
    urgent: bool = False  # goes to the warnings queue

    def carrying(self, **more: Any) -> Self:
        return replace(self, request=self.request.model_copy(update=more))


@dataclass(frozen=True)
class Work:
    """The requests of one batch that name one instance, by message id."""

    requests: dict[str, Request]
    is_alone: bool = False  # no other instance is in the batch, so there is no storm to wait for
    in_storm: bool = False  # so many are that more probably wait in the queue

    @property
    def message_id(self) -> str:
        return next(iter(self.requests))

    @property
    def instance_id(self) -> str:
        return self.requests[self.message_id].instance_id

    @property
    def notices(self) -> tuple[Notice, ...]:
        return tuple(notice for request in self.requests.values() for notice in request.notices)

    @property
    def state_changes(self) -> tuple[Notice, ...]:
        return tuple(notice for notice in self.notices if notice.kind in STATES)

    @property
    def events(self) -> tuple[KubeEvent, ...]:
        """Those that an earlier pass put off."""
        return tuple(event for request in self.requests.values() for event in request.announcements)

    @property
    def only_brings_events(self) -> bool:
        return bool(self.place) and not (self.notices or self.carried() or self.swept)

    @property
    def only_awaits_a_launch(self) -> bool:
        return bool(self.notices) and all(notice.launch_hook for notice in self.notices)

    @property
    def swept(self) -> bool:
        return any(request.swept for request in self.requests.values())

    @property
    def has_released_pods(self) -> bool:
        return any(request.has_released_pods for request in self.requests.values())

    @property
    def is_unrecorded(self) -> bool:
        return any(request.unrecorded for request in self.requests.values())

    @property
    def heartbeat_due(self) -> datetime | None:
        return earliest(*(request.heartbeat_due for request in self.requests.values()))

    @property
    def place(self) -> Request | None:
        """A request that says where the instance's objects were."""
        return max(
            (request for request in self.requests.values() if request.cluster),
            key=lambda request: bool(request.node),
            default=None,
        )

    def carried(self, requeue_owner: str | None = None) -> Mark | None:
        """The copy of the mark that came with a follow-up, by preference the one that names this owner."""
        marks = [request.mark for request in self.requests.values() if request.mark]
        return max(marks, key=lambda mark: mark.requeue_owner == requeue_owner, default=None)

    def owns_requeue(self, mark: Mark) -> bool:
        """Whether this is the message that the mark names as requeue owner, or its follow-up."""
        carried = self.carried(mark.requeue_owner)
        is_named = mark.requeue_owner in self.requests or bool(
            carried and carried.requeue_owner == mark.requeue_owner
        )
        return is_named or self.is_unrecorded

    def live_notices(self, now: datetime) -> list[Notice]:
        carried = self.carried()
        return [
            notice for notice in (*self.notices, *(carried.reasons if carried else ())) if notice.is_live(now)
        ]

    def is_urgent(self, now: datetime) -> bool:
        return bool(self.live_notices(now))
