"""An intent is what one reason asks for: what should become of the instance's objects, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime, timedelta
from enum import IntEnum

from nodetender.core.model.notices import Notice

AT_ONCE = datetime(2000, 1, 1, tzinfo=UTC)
NEVER = datetime(3000, 1, 1, tzinfo=UTC)


class Level(IntEnum):
    """What the Node should have. Each level includes those below it."""

    NONE = 0
    CORDON = 1
    DRAIN = 2  # also out of the load balancers, once nothing must still serve there
    FENCE = 3
    REMOVE = 4


class Evicts(IntEnum):
    NOTHING = 0
    REPLACEABLE = 1  # pods with a controller: the instance will live on, and so may the others
    EVERYTHING = 2


@dataclass(frozen=True)
class Terms:
    """How much time a drain gives its pods. Of several reasons, the least of each counts."""

    # A PDB is overridden only from one of these three.
    deadline: datetime = NEVER  # when the instance dies, whatever its pods' PDBs say
    last_call_from: datetime = NEVER  # however much grace a pod asks for, it has until then
    turns_from: datetime = NEVER  # when held pods are deleted, one for each PDB at a time

    jobs_until: datetime = AT_ONCE  # how long a Job's pod, or one with no controller, may run on
    protected_until: datetime = AT_ONCE  # likewise a pod that asks not to be disrupted
    bare_until: datetime = AT_ONCE  # one with no controller outlasts both, if the instance lives on

    replacement_wait: timedelta = timedelta(0)  # zero if no pod is replaced first
    evicts_unreplaced_from: datetime = (
        AT_ONCE  # before this, a pod with no replacement is given back, not evicted
    )
    goes_down: datetime = NEVER  # a released pod leaves in time to stop by then

    @property
    def is_timed(self) -> bool:
        return self.deadline < NEVER


@dataclass(frozen=True)
class Intent:
    reason: Notice
    level: Level = Level.NONE
    evicts: Evicts = Evicts.NOTHING
    deletes_claims: bool = False
    start: datetime | None = None  # if not at once
    terms: Terms = Terms()
    budgeted: bool = False  # it is voluntary, and needs a slot of the cluster's budget
    gives_way: datetime | None = None  # when the budget stops holding it back

    @property
    def empties_node(self) -> bool:
        return self.evicts > Evicts.NOTHING or self.deletes_claims


def merge(intents: Sequence[Intent]) -> Intent | None:
    """The most that any asks for, in the least time that any gives. The reason is the strongest one's."""
    if len(intents) < 2:
        return next(iter(intents), None)
    emptying = [one for one in intents if one.empties_node] or intents
    least = {field.name: min(getattr(one.terms, field.name) for one in emptying) for field in fields(Terms)}
    # `last_call_from` comes from the intent with the earliest deadline, and need not be the least. So a
    # warning that comes after `hook_timeout` has passed still leaves a PDB half of its notice.
    least["last_call_from"] = min((one.terms.deadline, one.terms.last_call_from) for one in emptying)[1]
    return replace(
        max(intents, key=_strength),
        evicts=max(one.evicts for one in intents),
        deletes_claims=any(one.deletes_claims for one in intents),
        terms=Terms(**least),
        budgeted=all(one.budgeted for one in emptying),
    )


def _strength(intent: Intent) -> tuple[Level, bool, bool, bool, float]:
    earlier = -intent.reason.time.timestamp()
    return intent.level, intent.empties_node, intent.deletes_claims, not intent.budgeted, earlier
