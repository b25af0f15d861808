"""The hooks' step: keep each terminate hook waiting until the Node is drained, then let it go on."""

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Complete, Heartbeat
from nodetender.core.model.notices import WARNINGS, Hook, Notice
from nodetender.core.steps.pods import Drain


def prove_hooks(context: PlanContext) -> list[Heartbeat]:
    """Sent before any write. An event can be an old copy, and only a heartbeat shows that a hook waits."""
    return [
        Heartbeat(hook, proves=True) for hook, reason in _waiting(context) if _needs_proof(context, reason)
    ]


def answer_hooks(context: PlanContext, pods: Drain | None) -> list[Heartbeat | Complete]:
    return [
        Complete(hook) if _may_continue(context, reason, pods) else Heartbeat(hook)
        for hook, reason in _waiting(context)
        if not _needs_proof(context, reason)
    ]


def _waiting(context: PlanContext) -> list[tuple[Hook, Notice]]:
    return [(reason.hook, reason) for reason in context.reasons if reason.hook and not reason.over]


def _needs_proof(context: PlanContext, reason: Notice) -> bool:
    # A warning cordons the Node anyway, and must not wait for Auto Scaling.
    warned = any(other.kind in WARNINGS for other in context.reasons)
    return not (context.is_recorded(reason) or warned or _nothing_to_drain(context))


def _nothing_to_drain(context: PlanContext) -> bool:
    return not context.observed.node or context.is_off


def _may_continue(context: PlanContext, reason: Notice, pods: Drain | None) -> bool:
    if not pods:
        return _nothing_to_drain(context)
    timed_out = context.now >= reason.time + context.policy.hook_timeout
    if pods.remaining:
        return timed_out and pods.out_of_time
    return timed_out or context.now >= pods.began + context.policy.load_balancer_wait
