"""A terminated instance's Node is deleted, in a later pass than the one that fenced it."""

from datetime import timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Delete
from nodetender.core.model.intent import Level
from nodetender.core.model.objects import FENCE_TAINT
from nodetender.core.owner import is_owned_by_another
from nodetender.core.phase import Phase

VOLUME_WAIT = timedelta(minutes=2)


def removal(context: PlanContext) -> Delete | None:
    node, intent = context.observed.node, context.intent
    if not (node and intent and intent.level is Level.REMOVE) or node.deletion:
        return None
    # The owner's follow-up would find the Node gone, and report a second outcome.
    if is_owned_by_another(context.mark, context.work, context.now):
        return None
    is_fenced = node.has_taint(FENCE_TAINT) and context.phase in (Phase.SETTLED, Phase.FENCED)
    is_detaching = node.volumes and context.now < intent.reason.time + VOLUME_WAIT
    return Delete(node) if is_fenced and not is_detaching else None
