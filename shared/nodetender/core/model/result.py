"""What `plan` gives, and what became of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import TypeVar

from nodetender.core.model.actions import Action, Complete, PodWrite, Write
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.pods import Pod
from nodetender.core.model.requests import FollowUp

T = TypeVar("T", bound=Action)


class Cause(StrEnum):
    """Why an instance is reconciled again."""

    DRAIN = "drain"  # pods are leaving, or a hook waits
    RECHECK = "recheck"  # something falls due or runs out, or a write is to be confirmed
    UNCONFIRMED = "unconfirmed"  # EC2 does not bear out a state change, but may yet
    NOT_JOINED = "not joined yet"  # the instance was warned before it had a Node
    SCAN_DUE = "scan due"  # only a scan can find its objects, and scans are rationed
    PAUSED = "paused"  # a live notice waits for `resume`
    EVENTS = "Events"  # Kubernetes Events were put off, out of a storm's way


@dataclass(frozen=True, kw_only=True)
class Requeue(FollowUp):
    cause: Cause
    carries_events: bool = False  # this pass's Kubernetes Events go with it, and are posted then


class RunMode(StrEnum):
    ACT = "act"
    DRY_RUN = "dry-run"
    PAUSED = "paused"


@dataclass(frozen=True)
class Result:
    why: str
    rule: str = "none"
    evidence: str = ""
    actions: tuple[Action, ...] = ()  # each comes after those that it names
    requeue: Requeue | None = None  # the follow-up that this pass sends
    reasons: tuple[Notice, ...] = ()
    next_pass: datetime | None = None  # also if another message's follow-up, or the sweep, makes it
    mode: RunMode = RunMode.ACT
    verdicts: dict[str, str] = field(default_factory=dict)  # in words, by pod

    @property
    def writes(self) -> list[Write]:
        return [action for action in self.actions if isinstance(action, Write)]


class Status(Enum):
    DONE = auto()
    REFUSED = auto()  # the API server would not evict or delete this pod
    FAILED = auto()  # no usable answer
    CONFLICT = auto()  # the object has changed since it was read
    HOOK_ENDED = auto()
    NOT_NEEDED = auto()
    SKIPPED = auto()


@dataclass(frozen=True)
class Answer:
    status: Status
    why: str = ""


DONE = Answer(Status.DONE)


@dataclass
class Applied:
    """The answer to each action of a result, so far."""

    answers: dict[Action, Answer] = field(default_factory=dict)

    def is_done(self, action: Action) -> bool:
        return self.answers.get(action) == DONE

    def done(self, kind: type[T]) -> list[T]:
        return [action for action in self._with(Status.DONE) if isinstance(action, kind)]

    def tried(self) -> list[Write]:
        left_out = (Status.SKIPPED, Status.NOT_NEEDED)
        tried = (action for action, answer in self.answers.items() if answer.status not in left_out)
        return [action for action in tried if isinstance(action, Write)]

    def done_to(self, pod: Pod) -> list[PodWrite]:
        return [write for write in self.done(PodWrite) if write.pod.key == pod.key]

    @property
    def refused(self) -> dict[str, str]:
        """By pod."""
        pods = (action for action in self._with(Status.REFUSED) if isinstance(action, PodWrite))
        return {action.pod.key: self.answers[action].why for action in pods}

    @property
    def failed(self) -> dict[Action, str]:
        return {action: self.answers[action].why for action in self._with(Status.FAILED)}

    @property
    def ended_hooks(self) -> frozenset[Hook]:
        ended = (*self._with(Status.HOOK_ENDED), *self.done(Complete))
        return frozenset(hook for action in ended if (hook := getattr(action, "hook", None)))

    @property
    def is_stale(self) -> bool:
        """Acting has shown that the plan went by old facts, so it must be made again."""
        return bool(self.ended_hooks) or any(self._with(Status.CONFLICT))

    def why_skipped(self, action: Action) -> Answer | None:
        """None if the action may go ahead."""
        if unmet := next((needed for needed in action.needs if not self.is_done(needed)), None):
            return Answer(Status.SKIPPED, f"it needed to {unmet}")
        if isinstance(action, Write) and self.is_stale:
            return Answer(Status.SKIPPED, "the plan is being made again")
        return None

    def _with(self, status: Status) -> Iterator[Action]:
        return (action for action, answer in list(self.answers.items()) if answer.status is status)
