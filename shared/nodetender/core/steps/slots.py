"""The budget's step: voluntary work waits for a slot in the cluster's Lease, and for a zonal shift to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from nodetender.core.model.actions import WriteSlot
from nodetender.core.model.intent import Intent, Level
from nodetender.core.model.kinds import MAINTENANCE, Kind
from nodetender.core.model.mark import Mark
from nodetender.core.model.objects import Lease
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Work
from nodetender.core.model.slot import Slot
from nodetender.core.phase import has_begun_draining


@dataclass(frozen=True)
class Admission:
    intents: tuple[Intent, ...]  # those that may go ahead
    waiting: Intent | None = None  # for a slot
    take: WriteSlot | None = None
    frees: bool = False
    shifted: Intent | None = None  # it waits for a zonal shift to end


def admit(
    instance_id: str, due: Sequence[Intent], observed: Observed, policy: Policy, now: datetime
) -> Admission:
    held = [intent for intent in due if _waits_for_a_shift(intent, observed, now)]
    free = [intent for intent in due if intent not in held]
    return replace(
        _within_the_budget(instance_id, free, observed, policy, now), shifted=next(iter(held), None)
    )


def free_slot(work: Work, lease: Lease) -> list[WriteSlot]:
    slot = lease.slot(work.instance_id)
    if not slot or _awaits_a_replacement(slot, work):
        return []
    return [WriteSlot(lease.with_slot(work.instance_id, None), taken=False)]


def is_voluntary_work(mark: Mark | None) -> bool:
    """Such a Node counts against the budget even if its slot was lost with the Lease."""
    return bool(mark and mark.progress and all(reason.kind.row.is_voluntary for reason in mark.reasons))


def _within_the_budget(
    instance_id: str, due: Sequence[Intent], observed: Observed, policy: Policy, now: datetime
) -> Admission:
    voluntary = [intent for intent in due if intent.budgeted]
    forced = tuple(intent for intent in due if not intent.budgeted)
    if not voluntary or not observed.objects:
        # A NodeClaim's deletion cannot be undone, so its slot outlasts the reason.
        return Admission(forced, frees=not any(claim.deletion for claim in observed.claims))
    wanted = Slot(since=now.replace(microsecond=0), yields=all(map(_yields, voluntary)))
    if held := observed.lease.slot(instance_id):
        is_outdated = held.yields != wanted.yields and not held.group
        return Admission(
            tuple(due), take=_taking(observed.lease, instance_id, wanted) if is_outdated else None
        )
    if _goes_anyway(forced):
        return Admission(forced)
    if lease := _with_room(instance_id, voluntary, observed, policy):
        return Admission(tuple(due), take=_taking(lease, instance_id, wanted))
    return _without_room(instance_id, due, wanted, observed, now)


def _with_room(
    instance_id: str, voluntary: Sequence[Intent], observed: Observed, policy: Policy
) -> Lease | None:
    """The Lease with a slot to spare, if need be one that a failed status check yields."""
    lease = observed.lease
    others, budget = (lease.slots | observed.draining) - {instance_id}, policy.slots(observed.node_count)
    if len(others) < budget:
        return lease
    if len(others) > budget or not any(intent.reason.kind in MAINTENANCE for intent in voluntary):
        return None
    yielding = [holder for holder in lease.slots if (slot := lease.slot(holder)) and slot.yields]
    return lease.with_slot(min(yielding), None) if yielding else None


def _without_room(
    instance_id: str, due: Sequence[Intent], wanted: Slot, observed: Observed, now: datetime
) -> Admission:
    voluntary = [intent for intent in due if intent.budgeted]
    # It takes no slot, or thousands that give way together would fill the Lease.
    if any(_gives_way(intent, now) for intent in voluntary):
        return Admission(tuple(due))
    # Work that has begun but holds no slot has lost it with the Lease, so it takes one again and goes on.
    # A failed status check may instead have yielded its slot to maintenance, so it is undone and waits.
    if observed.node and is_voluntary_work(observed.node.mark) and not wanted.yields:
        return Admission(tuple(due), take=_taking(observed.lease, instance_id, wanted))
    return Admission(tuple(intent for intent in due if not intent.budgeted), waiting=voluntary[0])


def _taking(lease: Lease, instance_id: str, slot: Slot) -> WriteSlot:
    return WriteSlot(lease.with_slot(instance_id, slot), taken=True)


def _yields(intent: Intent) -> bool:
    """A status check has no date to meet. But a NodeClaim's deletion cannot be undone."""
    return intent.reason.kind is Kind.IMPAIRED and not intent.deletes_claims


def _waits_for_a_shift(intent: Intent, observed: Observed, now: datetime) -> bool:
    """The other zones carry the whole cluster's load meanwhile, so none of them may lose a Node by choice."""
    if not (observed.shifted_zones and intent.budgeted and intent.empties_node):
        return False
    return not (_gives_way(intent, now) or has_begun_draining(observed.node.mark if observed.node else None))


def _awaits_a_replacement(slot: Slot, work: Work) -> bool:
    """Or else a group whose launches fail would be emptied, one slot after another."""
    if not (slot.group and slot.since):
        return False
    return not any(one.kind is Kind.REPLACED and one.time >= slot.since for one in work.notices)


def _gives_way(intent: Intent, now: datetime) -> bool:
    return bool(intent.gives_way and now >= intent.gives_way)


def _goes_anyway(forced: Sequence[Intent]) -> bool:
    return any(intent.deletes_claims or intent.level >= Level.DRAIN for intent in forced)
