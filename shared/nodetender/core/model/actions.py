"""What a plan asks for, as plain data. `str` gives the words for the decision log."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import Lease, Object, Pod
from nodetender.core.model.requests import FollowUp, KubeEvent


@dataclass(frozen=True)
class Patch:
    target: Object
    body: dict[str, Any]
    summary: str
    subresource: str = ""
    undoes: bool = False  # only takes away what we added

    def __str__(self) -> str:
        return f"{self.summary} {type(self.target).__name__} {self.target.key}"


@dataclass(frozen=True)
class Delete:
    target: Object
    grace_seconds: int | None = None

    def __str__(self) -> str:
        return f"delete {type(self.target).__name__} {self.target.key}"


@dataclass(frozen=True)
class Evict:
    pod: Pod

    def __str__(self) -> str:
        return f"evict Pod {self.pod.key}"


@dataclass(frozen=True)
class WriteSlot:
    lease: Lease
    taken: bool

    def __str__(self) -> str:
        return f"{'take' if self.taken else 'free'} a budget slot"


@dataclass(frozen=True)
class Heartbeat:
    hook: Hook
    proves: bool = False  # that the hook waits, which the actions after it rely on

    def __str__(self) -> str:
        return f"send a heartbeat to hook {self.hook.name}"


@dataclass(frozen=True)
class Complete:
    hook: Hook

    def __str__(self) -> str:
        return f"complete hook {self.hook.name}"


@dataclass(frozen=True)
class Forward:
    """Passes the warning to Karpenter's own queue, where the cluster has one."""

    event_id: str

    def __str__(self) -> str:
        return "forward the warning to Karpenter"


@dataclass(frozen=True)
class Started:
    """Reported once for an instance. It follows the write that makes it true."""

    reason: Notice
    voluntary: bool


@dataclass(frozen=True)
class Finished:
    """The instance's one outcome. It follows the write that makes it true."""

    result: str
    reason: Notice
    evicted: int = 0
    blocked: dict[str, str] = field(default_factory=dict)
    deleted: tuple[str, ...] = ()
    seconds_left: int | None = None


Write = Patch | Delete | Evict | WriteSlot | Heartbeat | Complete | Forward
Action = Write | KubeEvent | Started | Finished


def is_undo(write: Write) -> bool:
    return (isinstance(write, Patch) and write.undoes) or (isinstance(write, WriteSlot) and not write.taken)


@dataclass(frozen=True)
class Decision:
    why: str
    rule: str = "none"
    evidence: str = ""
    actions: tuple[Action, ...] = ()  # in order; the first failure stops the rest
    reasons: tuple[Notice, ...] = ()
    requeue_at: datetime | None = None
    follow_up: FollowUp | None = None  # if that look is ours to send

    @property
    def writes(self) -> list[Write]:
        return [action for action in self.actions if isinstance(action, Write)]
