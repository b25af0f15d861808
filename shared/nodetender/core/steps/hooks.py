"""The hooks' step: keep each terminate hook waiting until the Node is drained, then let it go on."""

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Action, Complete, Heartbeat
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.steps.pods import Drain


def prove_hooks(context: PlanContext) -> list[Heartbeat]:
    """Sent before any write. An event can be an old copy, and only a heartbeat shows that a hook waits."""
    return [Heartbeat(hook) for hook, reason in _waiting(context) if _needs_proof(context, reason)]


def answer_hooks(
    context: PlanContext, drain: Drain | None, needs: tuple[Action, ...]
) -> list[Heartbeat | Complete]:
    return [
        Complete(hook, needs=needs) if _may_continue(context, reason, drain) else Heartbeat(hook, needs=needs)
        for hook, reason in _waiting(context)
        if not _needs_proof(context, reason)
    ]


def _waiting(context: PlanContext) -> list[tuple[Hook, Notice]]:
    return [(reason.waiting_hook, reason) for reason in context.reasons if reason.waiting_hook]


def _needs_proof(context: PlanContext, reason: Notice) -> bool:
    # A warning cordons the Node anyway, and must not wait for Auto Scaling.
    warned = any(other.kind.row.proves_itself for other in context.reasons)
    return not (context.is_recorded(reason) or warned or _has_nothing_to_drain(context))


def _has_nothing_to_drain(context: PlanContext) -> bool:
    return not context.observed.node or context.is_off


def _may_continue(context: PlanContext, reason: Notice, drain: Drain | None) -> bool:
    if not drain:
        return _has_nothing_to_drain(context)
    timed_out = context.now >= reason.time + context.policy.hook_timeout
    if drain.remaining:
        return timed_out and drain.out_of_time
    return timed_out or context.now >= drain.began + context.policy.load_balancer_wait
