"""The mark is our one annotation on a Node: why we touched it, what we added, and who comes back next.

Marks outlive releases. Unknown keys are ignored, so a key that is safe to miss can be added. Anything else
needs a new version number, and that includes a new default: a value that equals its default is not written.
"""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, field_validator

from nodetender.core.model.kinds import REASONS
from nodetender.core.model.notices import Notice
from nodetender.core.model.values import InstanceId, Time, Value

ANNOTATION = "nodetender.io/mark"


class Addition(StrEnum):
    CORDON = "cordon"
    EXCLUSION = "exclusion"  # from external load balancers
    FENCE = "fence"


class Progress(Value):
    """Present from the first thing that we do to a Node, until it is undone."""

    drain_start: Time | None = None
    pods: int = 0  # the most that any pass found still to leave
    untold: int = 0  # of those, how many had not been told to stop when the last pass ended
    blocked: dict[str, str] = Field(default_factory=dict)  # pod -> what refused its eviction, or holds it
    blocked_since: Time | None = None  # where there is no deadline
    stuck: bool = False  # it has been blocked for too long, and that has been reported
    deleted: tuple[str, ...] = ()  # at the deadline
    finished: bool = False  # the outcome has been reported
    excluded: Time | None = None  # when the Node left the load balancers
    emptied: Time | None = None
    late_cutoff: Time | None = None  # under a hook, late arrivals that were created by then must leave too
    not_replaceable: tuple[str, ...] = ()  # pods whose release, or whose replacement, was refused
    release_again: dict[str, Time] = Field(default_factory=dict)  # pods that were given back, and when


class LastReport(Value):
    """What the kubelet had reported when its instance was first seen off."""

    text: str
    silent_by: Time  # if it has reported nothing new by then, it is gone


class Mark(Value):
    says: str = ""  # first, because `kubectl describe` shows only the start of a long annotation
    version: Literal[1]
    instance_id: InstanceId
    reasons: tuple[Notice, ...] = Field(min_length=1)
    added: tuple[Addition, ...] = ()
    karpenter: bool = False  # the Node had a NodeClaim
    progress: Progress | None = None
    requeue_at: Time | None = Field(None, alias="look_at")
    # The id of the message whose follow-up makes that pass. Other messages send none, so follow-ups do not
    # multiply. Without an owner, the pass is left to the sweep.
    requeue_owner: str | None = Field(None, alias="booked_by")
    owned_until: Time | None = None  # after this, the owner's follow-up is taken for lost
    last_report: LastReport | None = None

    @field_validator("reasons")
    @classmethod
    def _only_reasons(cls, reasons: tuple[Notice, ...]) -> tuple[Notice, ...]:
        if any(reason.kind not in REASONS for reason in reasons):
            raise ValueError("holds a notice that is never a reason")
        return reasons

    def says_the_same_as(self, other: Self) -> bool:
        """Who comes back when, the counts of pods and the wording of a refusal are not worth a write."""

        def gist(mark: Self) -> object:
            progress = mark.progress and (
                dict(mark.progress) | {"pods": 0, "untold": 0, "blocked": set(mark.progress.blocked)}
            )
            return mark.says, mark.reasons, mark.added, mark.karpenter, mark.last_report, progress

        return gist(self) == gist(other)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
