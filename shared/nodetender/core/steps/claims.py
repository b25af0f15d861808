"""The NodeClaims' step. Deleting one has Karpenter drain and end its instance, and cannot be undone."""

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Delete, Forward, Order
from nodetender.core.model.kinds import DOWN
from nodetender.core.model.result import RunMode
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.verdicts import belongs_to_the_node


def claims_step(context: PlanContext, drain: Drain | None, order: Order) -> list[Forward | Delete]:
    warnings = [one for one in context.work.notices if one.is_live_warning(context.now) and one.event_id]
    # Karpenter must hear of the Spot pool before it replaces the claim, even one that is already going.
    forwards = (
        [Forward(warnings[0].event_id, best_effort=True, **order)]
        if warnings and context.observed.claims
        else []
    )
    doomed = [] if _pods_come_first(context, drain) else context.doomed_claims
    return [
        *forwards,
        *(Delete(claim, needs=order["needs"], after=(*order["after"], *forwards)) for claim in doomed),
    ]


def goes_before_the_cordon(context: PlanContext, drain: Drain | None) -> bool:
    """Whether the Node's patch is left to the follow-up, behind the rest of a storm's warnings.

    The delete is what starts the replacement instance, and Karpenter then taints the Node itself. But a pod
    is released only on a cordoned Node, so there must be no doubt that none is to be.
    """
    is_first_pass = context.observed.node and not context.mark and context.mode is RunMode.ACT
    if not (
        context.work.in_storm and is_first_pass and context.doomed_claims and context.retries_in_follow_up
    ):
        return False
    if not any(notice.is_live_warning(context.now) for notice in context.work.notices):
        return False
    if not drain:
        return not context.policy.replace_first
    return not any(verdict.holds_claim for _, verdict in drain.verdicts)


def is_karpenters_own_doing(context: PlanContext) -> bool:
    """It has emptied the Node and ended the instance, as when it consolidates. Nothing was disrupted."""
    observed, reasons = context.observed, context.reasons
    if context.mark or not (observed.claims and all(claim.deletion for claim in observed.claims)):
        return False
    if not (reasons and all(reason.kind in DOWN for reason in reasons)):
        return False
    if not (context.is_off and observed.node):
        return True
    return (
        observed.pods is not None
        and all(map(belongs_to_the_node, observed.pods))
        and not observed.node.volumes
    )


def _pods_come_first(context: PlanContext, drain: Drain | None) -> bool:
    """Karpenter would evict at once the pods that voluntary work replaces first, or leaves to finish."""
    if not (context.is_voluntary and context.observed.node):
        return False
    return not (drain and drain.is_past_binding_lag) or any(
        verdict.holds_claim for _, verdict in drain.verdicts
    )
