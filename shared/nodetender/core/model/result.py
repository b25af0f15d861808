"""What `plan` gives, and what became of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, StrEnum, auto
from typing import TypeVar

from nodetender.core.model.actions import Action, Complete, DeletePod, Evict, Write
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.requests import FollowUp

T = TypeVar("T", bound=Action)

PATIENCE = timedelta(seconds=2)  # the longest that an action waits for those in its `after` and `unless`


class Cause(StrEnum):
    """Why an instance is reconciled again."""

    DRAIN = "drain"  # pods are leaving, or a hook waits
    RECHECK = "recheck"  # something falls due or runs out, or a write is to be confirmed
    UNCONFIRMED = "unconfirmed"  # EC2 does not bear out a state change, but may yet
    NOT_JOINED = "not joined yet"  # the instance was warned before it had a Node, or a launch hook waits
    SCAN_DUE = "scan due"  # only a scan can find its objects, and scans are rationed
    PAUSED = "paused"  # a live notice waits for `resume`
    UNREACHABLE = "unreachable"  # a hook is kept waiting until its cluster answers
    EVENTS = "Events"  # Kubernetes Events were put off, out of a storm's way


@dataclass(frozen=True, kw_only=True)
class Requeue(FollowUp):
    cause: Cause
    in_place: bool = False  # it need not go through the queue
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
    # Urgent work does not wait for a write. If one fails, or has no answer in time, this is sent instead.
    if_unfinished: Requeue | None = None
    hand_on_by: datetime | None = None
    reasons: tuple[Notice, ...] = ()
    next_pass: datetime | None = None  # also if another message's follow-up, or the sweep, makes it
    next_step: datetime | None = None  # when something next falls due; passes before that only watch
    mode: RunMode = RunMode.ACT
    verdicts: dict[str, str] = field(default_factory=dict)  # in words, by pod

    @property
    def writes(self) -> list[Write]:
        return [action for action in self.actions if isinstance(action, Write)]


class Status(Enum):
    DONE = auto()
    REFUSED = auto()  # the API server did not do it to this pod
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

    def status(self, action: Action) -> Status | None:
        return answer.status if (answer := self.answers.get(action)) else None

    def why(self, action: Action) -> str:
        """Short enough for the mark to hold one for each pod."""
        return self.answers[action].why[:160]

    def is_done(self, action: Action) -> bool:
        return self.status(action) is Status.DONE

    def done(self, kind: type[T]) -> list[T]:
        return [action for action in self._with(Status.DONE) if isinstance(action, kind)]

    def tried(self) -> list[Write]:
        left_out = (Status.SKIPPED, Status.NOT_NEEDED)
        tried = (action for action, answer in self.answers.items() if answer.status not in left_out)
        return [action for action in tried if isinstance(action, Write)]

    def turned_down(self, kind: type[T]) -> list[T]:
        return [
            one for one in (*self._with(Status.REFUSED), *self._with(Status.FAILED)) if isinstance(one, kind)
        ]

    @property
    def refused(self) -> dict[str, str]:
        """What kept each pod from being evicted or deleted."""
        turned_down = (*self.turned_down(Evict), *self.turned_down(DeletePod))
        return {one.pod.key: self.why(one) for one in turned_down}

    @property
    def failed(self) -> dict[Write, str]:
        return {one: self.answers[one].why for one in self._with(Status.FAILED) if isinstance(one, Write)}

    @property
    def not_done(self) -> dict[Write, str]:
        """Every write that was wanted and did not happen, but for the evictions and deletes of `refused`."""
        refused = (one for one in self._with(Status.REFUSED) if not isinstance(one, Evict | DeletePod))
        skipped = () if self.is_stale else self._with(Status.SKIPPED)
        return self.failed | {
            one: self.answers[one].why for one in (*refused, *skipped) if isinstance(one, Write)
        }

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
        if action.unless and self.is_done(action.unless):
            return Answer(Status.NOT_NEEDED)
        if unmet := next((needed for needed in action.needs if not self.is_done(needed)), None):
            return Answer(Status.SKIPPED, f"it needed to {unmet}")
        # Once any part of the plan is stale, every write that is left is skipped and planned again. A report
        # is skipped only if an action that it comes after was itself stale or skipped.
        is_stale = any(
            self.status(one) in (Status.CONFLICT, Status.HOOK_ENDED, Status.SKIPPED) for one in action.after
        )
        if self.is_stale if isinstance(action, Write) else is_stale:
            return Answer(Status.SKIPPED, "the plan is being made again")
        return None

    def _with(self, status: Status) -> Iterator[Action]:
        return (action for action, answer in list(self.answers.items()) if answer.status is status)
