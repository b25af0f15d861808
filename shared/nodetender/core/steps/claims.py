"""The NodeClaims' step. Deleting one has Karpenter drain and end its instance, and cannot be undone."""

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Action, Delete, Forward


def claims_step(context: PlanContext, needs: tuple[Action, ...]) -> list[Forward | Delete]:
    warnings = [notice for notice in context.work.notices if notice.is_live_warning(context.now)]
    # Karpenter must hear of the Spot pool before it replaces the claim, even one that is already going.
    forwards = [Forward(warnings[0].event_id, needs=needs)] if warnings and context.observed.claims else []
    return [*forwards, *(Delete(claim, needs=needs) for claim in context.doomed_claims)]
