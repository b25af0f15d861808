"""An intent is what one reason asks for: what should become of the instance's objects, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import IntEnum

from nodetender.core.model.notices import Notice
from nodetender.core.model.values import earliest


class Level(IntEnum):
    """What the Node should have. Each level includes those below it."""

    NONE = 0
    CORDON = 1
    DRAIN = 2  # also out of the load balancers
    FENCE = 3
    REMOVE = 4


class Evicts(IntEnum):
    NOTHING = 0
    REPLACEABLE = 1  # pods with a controller: the instance will live on, and so may the others
    EVERYTHING = 2


@dataclass(frozen=True)
class Intent:
    reason: Notice
    level: Level = Level.NONE
    evicts: Evicts = Evicts.NOTHING
    deletes_claims: bool = False
    start: datetime | None = None  # if not at once
    deadline: datetime | None = None  # when the instance dies, whatever its pods' PDBs say
    budgeted: bool = False  # it needs a slot of the cluster's budget
    gives_way: datetime | None = None  # when the budget stops holding it back

    @property
    def empties_node(self) -> bool:
        return self.evicts > Evicts.NOTHING or self.deletes_claims


def merge(intents: Sequence[Intent]) -> Intent | None:
    """The highest level and the earliest deadline. The reason is that of the strongest intent."""
    if not intents:
        return None
    return replace(
        max(intents, key=lambda one: (one.level, one.deletes_claims, -one.reason.time.timestamp())),
        evicts=max(one.evicts for one in intents),
        deletes_claims=any(one.deletes_claims for one in intents),
        deadline=earliest(*(one.deadline for one in intents)),
    )
