"""When a draining Node leaves the external load balancers.

Leaving too early cuts off a pod that still serves there. With `externalTrafficPolicy: Local`, no other Node
can reach it.
"""

from datetime import timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.intent import Level
from nodetender.core.model.mark import Addition
from nodetender.core.steps.drain import Drain

DEREGISTRATION = timedelta(seconds=30)  # that the load balancers get before a deadline


def stays_in(context: PlanContext, drain: Drain | None) -> bool:
    intent, mark = context.intent, context.mark
    if not (intent and intent.level is Level.DRAIN and context.is_draining):
        return False
    if mark and Addition.EXCLUSION in mark.added:
        return False
    if intent.budgeted:
        return not drain or bool(drain.remaining)
    may_replace = context.policy.replace_first and intent.terms.replacement_wait
    if not may_replace or context.now >= intent.terms.deadline - DEREGISTRATION:
        return False
    return not drain or any(verdict.serves for _, verdict in drain.verdicts)
