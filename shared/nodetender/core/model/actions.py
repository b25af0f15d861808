"""What a plan asks for, as plain data. `str` gives the words for the decision log."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar, TypedDict

from nodetender.core.model.intent import AT_ONCE
from nodetender.core.model.mark import Addition
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import Lease, Object
from nodetender.core.model.pods import Pod
from nodetender.core.model.requests import KubeEvent


@dataclass(frozen=True, eq=False)
class Action:
    """It names what it needs first. Nothing else orders actions: the rest run side by side."""

    needs: tuple["Action", ...] = field(default=(), kw_only=True, repr=False)  # these must have succeeded
    # These go first, whatever becomes of them, but they hold it up for two seconds at most.
    after: tuple["Action", ...] = field(default=(), kw_only=True, repr=False)
    # This one goes first in the same way. If it succeeds, this action is skipped.
    unless: "Action | None" = field(default=None, kw_only=True, repr=False)


class Order(TypedDict):
    needs: tuple[Action, ...]
    after: tuple[Action, ...]


@dataclass(frozen=True, eq=False)
class Write(Action):
    """A call to Kubernetes or AWS."""

    best_effort: bool = field(default=False, kw_only=True)  # its failure fails no message

    @property
    def undoes(self) -> bool:
        """It only takes away what we added."""
        return False


@dataclass(frozen=True, eq=False)
class Patch(Write):
    target: Object
    body: dict[str, Any]
    summary: str
    subresource: str = ""

    def __str__(self) -> str:
        return f"{self.summary} {type(self.target).__name__} {self.target.key}"


@dataclass(frozen=True, eq=False, kw_only=True)
class PatchNode(Patch):
    adds: tuple[Addition, ...]
    removes: tuple[Addition, ...]
    unmarks: bool

    @property
    def undoes(self) -> bool:
        return not self.adds and (bool(self.removes) or self.unmarks)


@dataclass(frozen=True, eq=False)
class Delete(Write):
    """Of a Node or a NodeClaim."""

    target: Object

    def __str__(self) -> str:
        return f"delete {type(self.target).__name__} {self.target.key}"


@dataclass(frozen=True, eq=False)
class PodWrite(Write):
    """Whatever the API server answers, it is this pod's problem alone."""

    pod: Pod
    verb: ClassVar[str]

    def __str__(self) -> str:
        return f"{self.verb} Pod {self.pod.key}"


@dataclass(frozen=True, eq=False)
class Evict(PodWrite):
    verb = "evict"


@dataclass(frozen=True, eq=False)
class DeletePod(PodWrite):
    """The one action that overrides a PDB."""

    grace_seconds: int
    verb = "delete"


@dataclass(frozen=True, eq=False)
class PatchPod(PodWrite):
    body: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Release(PatchPod):
    retried_until: datetime = AT_ONCE  # if it fails after this, the pod is drained as any other
    verb = "release"


@dataclass(frozen=True, eq=False)
class SetCondition(PatchPod):
    verb = "set DisruptionTarget on"


@dataclass(frozen=True, eq=False)
class GiveBack(PatchPod):
    verb = "give back"

    @property
    def undoes(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class WriteLease(Write):
    lease: Lease


@dataclass(frozen=True, eq=False)
class TakeTurn(WriteLease):
    def __str__(self) -> str:
        return "take a PDB's turn"


@dataclass(frozen=True, eq=False)
class WriteSlot(WriteLease):
    taken: bool

    @property
    def undoes(self) -> bool:
        return not self.taken

    def __str__(self) -> str:
        return f"{'take' if self.taken else 'free'} a budget slot"


@dataclass(frozen=True, eq=False)
class Heartbeat(Write):
    hook: Hook
    interval: timedelta  # until the next one

    def __str__(self) -> str:
        return f"send a heartbeat to hook {self.hook.name}"


@dataclass(frozen=True, eq=False)
class Complete(Write):
    hook: Hook

    def __str__(self) -> str:
        return f"complete hook {self.hook.name}"


@dataclass(frozen=True, eq=False)
class CompleteLaunch(Complete):
    """Lets a new instance enter service."""


@dataclass(frozen=True, eq=False)
class Terminate(Write):
    """The one action that ends an instance. Its group launches another."""

    group: str

    def __str__(self) -> str:
        return f"have group {self.group} replace the instance"


@dataclass(frozen=True, eq=False)
class Forward(Write):
    """Passes the warning to Karpenter's own queue, where the cluster has one."""

    event_id: str

    def __str__(self) -> str:
        return "forward the warning to Karpenter"


@dataclass(frozen=True, eq=False)
class Report(Action):
    """Told to people afterwards, if the writes that it needs have made it true."""


@dataclass(frozen=True, eq=False)
class PostEvent(Report):
    event: KubeEvent


@dataclass(frozen=True, eq=False)
class Started(Report):
    """Once for a disruption."""

    reason: Notice
    voluntary: bool


@dataclass(frozen=True, eq=False)
class Blocked(Report):
    """Once when a drain with no deadline gets stuck, and once when that has ended."""

    reason: Notice
    pods: dict[str, str]  # each with what holds it
    since: datetime
    has_ended: bool = False
    taken_over_by: Notice | None = None  # a warning or hook, under which the pods may still be held


class Outcome(StrEnum):
    DRAINED = "drained"
    TIMED_OUT = "timed-out"
    FENCED = "fenced"
    STOPPED = "stopped"
    GONE = "gone"
    UNDONE = "undone"
    CLAIM_DELETED = "claim-deleted"


@dataclass(frozen=True, eq=False)
class Finished(Report):
    """A disruption's one outcome."""

    result: Outcome
    reason: Notice
    evicted: int = 0
    blocked: dict[str, str] = field(default_factory=dict)
    deleted: tuple[str, ...] = ()
    seconds_left: int | None = None
    stayed: tuple[str, ...] = ()  # pods that tolerate the fence
