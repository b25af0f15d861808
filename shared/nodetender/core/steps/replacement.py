"""`replace_drained`: a drained instance is ended through its Auto Scaling group, which launches another.

A kubelet can write its own Node's mark, so the mark only says when to look. That the instance must go is
EC2's word, that it may go is its group's, and that it is empty is the API server's, all read in this pass.
"""

from datetime import datetime

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Action, Terminate, WriteSlot
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import Observed
from nodetender.core.model.slot import Slot
from nodetender.core.phase import Phase
from nodetender.core.steps.removal import VOLUME_WAIT
from nodetender.core.steps.verdicts import belongs_to_the_node


def replacement_step(context: PlanContext, needs: tuple[Action, ...]) -> tuple[Action, ...]:
    """The slot is marked first, so that no crash can free it before the replacement is there."""
    group, pods = context.observed.group, context.observed.pods
    if not (group and is_allowed(context)) or pods is None or not all(map(belongs_to_the_node, pods)):
        return ()
    slot = Slot(since=context.now.replace(microsecond=0), group=group.name)
    lease = context.observed.lease.with_slot(context.work.instance_id, slot)
    marking = WriteSlot(lease, taken=True, needs=needs)
    return marking, Terminate(group.name, needs=(marking,))


def is_allowed(context: PlanContext) -> bool:
    """All that remains is to see the pods."""
    group = context.observed.group
    may_replace = bool(group and group.may_replace(context.work.instance_id))
    return may_replace and not context.observed.shifted_zones and is_due(context)


def is_due(context: PlanContext) -> bool:
    """Only the sweep asks, and again each minute, so that no follow-up is needed to see it through."""
    observed = context.observed
    if not (context.policy.replace_drained and context.work.swept) or observed.is_karpenters:
        return False
    # Work that gave way to its date has no slot, and only slots limit what failing launches can cost.
    if not (context.is_voluntary and context.work.instance_id in observed.lease.slots):
        return False
    reasons = (intent.reason for intent in context.admission.intents if intent.empties_node)
    return _is_out_of_use(context) and any(_ec2_confirms(reason, observed) for reason in reasons)


def _is_out_of_use(context: PlanContext) -> bool:
    node, progress = context.observed.node, context.earlier_progress
    if not (node and node.cordoned and progress and context.phase is Phase.SETTLED):
        return False
    waits: list[datetime] = []
    if progress.excluded:
        waits.append(progress.excluded + context.policy.load_balancer_wait)
    if progress.emptied and node.volumes:
        waits.append(progress.emptied + VOLUME_WAIT)
    return all(context.now >= time for time in waits)


def _ec2_confirms(reason: Notice, observed: Observed) -> bool:
    if reason.kind is Kind.IMPAIRED:
        return bool(observed.failed_checks)
    listed = {(one.kind, one.deadline) for one in observed.scheduled if not one.over}
    return (reason.kind, reason.deadline) in listed
