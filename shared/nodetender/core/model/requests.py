"""A look is a request to reconcile one instance. As a queued message it is a follow-up.

Follow-ups outlive releases, and change by the same rules as the mark.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import model_validator

from nodetender.core.model.mark import Mark
from nodetender.core.model.notices import InstanceId, Notice, Time, Value

VERSION_KEY = "nodetender"
LONGEST_DELAY = timedelta(minutes=15)  # that SQS allows
# A first look only cordons. Evicting a moment later, behind the rest of a storm's warnings, keeps pods
# from landing on the next doomed node.
EVICTION_DELAY = timedelta(seconds=1)
POLL = timedelta(seconds=5)  # well inside the shortest heartbeat timeout, 30 s


class KubeEvent(Value):
    """A Kubernetes Event about a Node or a NodeClaim."""

    kind: Literal["Node", "NodeClaim"]
    name: str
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

    def carrying(self, **more: Any) -> "FollowUp":
        return FollowUp(self.request.model_copy(update=more), self.at, self.urgent)


@dataclass(frozen=True)
class Work:
    """The looks of one batch that name one instance, by message id."""

    requests: dict[str, Request]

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
    def swept(self) -> bool:
        return any(request.swept for request in self.requests.values())

    @property
    def place(self) -> Request | None:
        """A look that says where the instance's objects were."""
        return max(
            (request for request in self.requests.values() if request.cluster),
            key=lambda request: bool(request.node),
            default=None,
        )

    def carried(self, requeue_owner: str | None = None) -> Mark | None:
        """The copy of the mark that came with a follow-up, by preference the one of this booking."""
        marks = [request.mark for request in self.requests.values() if request.mark]
        return max(marks, key=lambda mark: mark.requeue_owner == requeue_owner, default=None)

    def holds(self, mark: Mark) -> bool:
        """Whether this is the booked follow-up, or a redelivery of the message that booked it."""
        carried = self.carried(mark.requeue_owner)
        return mark.requeue_owner in self.requests or bool(
            carried and carried.requeue_owner == mark.requeue_owner
        )

    def is_urgent(self, now: datetime) -> bool:
        carried = self.carried()
        return any(notice.is_live(now) for notice in (*self.notices, *(carried.reasons if carried else ())))
