"""The NodeClaims' step. Deleting one has Karpenter drain and end its instance, and cannot be undone."""

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Delete, Forward, Order
from nodetender.core.model.kinds import DOWN
from nodetender.core.steps.drain import Drain
from nodetender.core.steps.verdicts import belongs_to_the_node


def claims_step(context: PlanContext, drain: Drain | None, order: Order) -> list[Forward | Delete]:
    warnings = [notice for notice in context.work.notices if notice.is_live_warning(context.now)]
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
    return not (drain and drain.is_settled) or any(ruling.holds_claim for _, ruling in drain.verdicts)
