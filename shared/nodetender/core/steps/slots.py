"""The budget's step: voluntary work waits for a slot in the cluster's Lease."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nodetender.core.model.actions import WriteSlot
from nodetender.core.model.notices import VOLUNTARY
from nodetender.core.model.objects import SLOT_PREFIX, Lease
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy
from nodetender.core.rules import Intent, Level


@dataclass(frozen=True)
class Admission:
    intents: tuple[Intent, ...]  # those that may go ahead
    waiting: Intent | None = None  # for a slot
    take: WriteSlot | None = None
    free: WriteSlot | None = None


def admit(
    instance_id: str, due: Sequence[Intent], observed: Observed, policy: Policy, now: datetime
) -> Admission:
    voluntary = [intent for intent in due if intent.budgeted]
    forced = tuple(intent for intent in due if not intent.budgeted)
    if not voluntary or not observed.objects:
        # A NodeClaim's deletion cannot be undone, so its slot outlasts the reason.
        going = any(claim.deletion for claim in observed.claims)
        return Admission(forced, free=None if going else free_slot(instance_id, observed.lease))
    if instance_id in observed.lease.slots:
        return Admission(tuple(due))
    if any(intent.deletes_claims or intent.level >= Level.DRAIN for intent in forced):  # it goes anyway
        return Admission(forced)
    mark = observed.node and observed.node.mark
    admitted = (
        mark
        and mark.progress
        and mark.progress.drain_start
        and all(r.kind in VOLUNTARY for r in mark.reasons)
    )
    if (
        len(observed.lease.slots) < policy.slots(observed.node_count)
        or any(intent.gives_way and now >= intent.gives_way for intent in voluntary)
        or admitted  # a lost slot must not undo a drain
    ):
        lease = observed.lease.setting(SLOT_PREFIX + instance_id, now.isoformat(timespec="seconds"))
        return Admission(tuple(due), take=WriteSlot(lease, taken=True))
    return Admission(forced, waiting=voluntary[0])


def free_slot(instance_id: str, lease: Lease) -> WriteSlot | None:
    if instance_id not in lease.slots:
        return None
    return WriteSlot(lease.setting(SLOT_PREFIX + instance_id, None), taken=False)
