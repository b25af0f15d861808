"""The budget's step: voluntary work waits for a slot in the cluster's Lease."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nodetender.core.model.actions import WriteSlot
from nodetender.core.model.intent import Intent, Level
from nodetender.core.model.mark import Mark
from nodetender.core.model.objects import SLOT_PREFIX, Lease
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy


@dataclass(frozen=True)
class Admission:
    intents: tuple[Intent, ...]  # those that may go ahead
    waiting: Intent | None = None  # for a slot
    take: WriteSlot | None = None
    frees: bool = False


def admit(
    instance_id: str, due: Sequence[Intent], observed: Observed, policy: Policy, now: datetime
) -> Admission:
    voluntary = [intent for intent in due if intent.budgeted]
    forced = tuple(intent for intent in due if not intent.budgeted)
    if not voluntary or not observed.objects:
        # A NodeClaim's deletion cannot be undone, so its slot outlasts the reason.
        return Admission(forced, frees=not any(claim.deletion for claim in observed.claims))
    if instance_id in observed.lease.slots:
        return Admission(tuple(due))
    if _goes_anyway(forced):
        return Admission(forced)
    others = (observed.lease.slots | observed.draining) - {instance_id}
    if len(others) >= policy.slots(observed.node_count):
        # It takes no slot, or thousands that give way together would fill the Lease.
        if _gives_way(voluntary, now):
            return Admission(tuple(due))
        # A lost slot must not undo what was begun.
        if not (observed.node and is_voluntary_work(observed.node.mark)):
            return Admission(forced, waiting=voluntary[0])
    lease = observed.lease.setting(SLOT_PREFIX + instance_id, now.isoformat(timespec="seconds"))
    return Admission(tuple(due), take=WriteSlot(lease, taken=True))


def free_slot(instance_id: str, lease: Lease) -> list[WriteSlot]:
    if instance_id not in lease.slots:
        return []
    return [WriteSlot(lease.setting(SLOT_PREFIX + instance_id, None), taken=False)]


def _gives_way(voluntary: Sequence[Intent], now: datetime) -> bool:
    return any(intent.gives_way and now >= intent.gives_way for intent in voluntary)


def _goes_anyway(forced: Sequence[Intent]) -> bool:
    return any(intent.deletes_claims or intent.level >= Level.DRAIN for intent in forced)


def is_voluntary_work(mark: Mark | None) -> bool:
    """Such a Node counts against the budget even if its slot was lost with the Lease."""
    return bool(mark and mark.progress and all(reason.kind.row.is_voluntary for reason in mark.reasons))
