"""One rule for each kind of reason, which says what should become of the instance's objects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from nodetender.core.model.intent import Evicts, Intent, Level
from nodetender.core.model.kinds import REASONS, UP, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import FENCE_TAINT
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Mode, Policy, Rebalance

KARPENTERS_TURN = timedelta(seconds=10)  # to begin its own drain, before we stand in
BUDGET_GIVES_WAY = timedelta(minutes=15)  # before maintenance starts


def left_alone(observed: Observed, policy: Policy) -> str | None:
    """Why this instance is not ours to touch, if so."""
    if policy.mode is Mode.IGNORE:
        return "the policy's mode is ignore"
    for found in observed.objects:
        if found.annotations.get("nodetender.io/ignore", "").strip().lower() == "true":
            return f"{found.name} is annotated nodetender.io/ignore"
        for key in ("eks.amazonaws.com/compute-type", "sagemaker.amazonaws.com/compute-type"):
            if found.labels.get(key) in ("auto", "fargate", "hybrid", "hyperpod"):
                return f"AWS looks after {found.labels[key]} nodes"
    if any(claim.class_group == "eks.amazonaws.com" for claim in observed.claims):
        return "AWS looks after auto nodes"
    return None


def why_spared(reason: Notice, observed: Observed, policy: Policy) -> str | None:
    """Why this reason leads to no voluntary drain, if so."""
    if reason.kind is Kind.REBALANCE and policy.rebalance is Rebalance.NOTIFY:
        return "the policy is to notify only"
    if _is_control_plane(observed):
        return "control-plane Nodes are spared"
    if reason.kind is not Kind.REBALANCE:
        return None
    # A replacement often lands in the same Spot pool, and is recommended for rebalancing at once.
    young = any(reason.time - found.created < policy.rebalance_min_age for found in observed.objects[:1])
    if young and policy.rebalance_min_age:
        return "the node is younger than rebalance_min_age"
    return "the node is annotated karpenter.sh/do-not-disrupt" if _do_not_disrupt(observed) else None


def intents_for(reasons: Sequence[Notice], observed: Observed, policy: Policy) -> tuple[Intent, ...]:
    """With no intent, a reason is announced but not recorded."""
    # EC2 does not always say that a Spot instance hibernates. Its warning may be the only evidence.
    rules = (
        _RULES | {Kind.STOPPED: _hibernation} if any(r.kind is Kind.HIBERNATE for r in reasons) else _RULES
    )
    return tuple(intent for reason in reasons for intent in rules[reason.kind](reason, observed, policy))


def _warning(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    drain = Intent(reason, Level.DRAIN, Evicts.EVERYTHING, deadline=reason.deadline)
    if not observed.is_karpenters:
        return [drain]
    # Karpenter may have been running on this very node.
    return [
        Intent(reason, Level.CORDON, deletes_claims=True, deadline=reason.deadline),
        replace(drain, start=reason.time + KARPENTERS_TURN),
    ]


def _hibernation(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    return [Intent(reason, Level.CORDON, deletes_claims=observed.is_karpenters)]


def _hook(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if reason.over:
        return [Intent(reason, Level.DRAIN)]
    return [Intent(reason, Level.DRAIN, Evicts.EVERYTHING, deadline=reason.time + policy.hook_timeout)]


def _rebalance(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if policy.rebalance is Rebalance.CORDON:
        return [Intent(reason, Level.CORDON)]
    if why_spared(reason, observed, policy):
        return []
    return [_voluntary(reason, observed, Evicts.REPLACEABLE)]


def _maintenance(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if why_spared(reason, observed, policy):
        return [Intent(reason)]
    returns = reason.kind is Kind.REBOOT
    waits = _do_not_disrupt(observed) if observed.is_karpenters else returns
    intent = _voluntary(reason, observed, Evicts.REPLACEABLE if returns else Evicts.EVERYTHING)
    start = reason.due - policy.maintenance_lead_time if waits else None
    return [replace(intent, start=start, gives_way=reason.due - BUDGET_GIVES_WAY)]


def _going_down(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if observed.is_karpenters:
        return [Intent(reason, deletes_claims=True)]
    return [Intent(reason, Level.DRAIN, Evicts.EVERYTHING)]


def _stopped(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    # Fencing a machine that still runs its pods, or will wake up with them, can corrupt their volumes.
    instance, node = observed.instance, observed.node
    recorded = node.mark.reasons if node and node.mark else ()
    is_off = isinstance(instance, Instance) and instance.state is Kind.STOPPED and not instance.hibernates
    was_off = reason in recorded and bool(node and node.has_taint(FENCE_TAINT)) and not _is_up(observed)
    level = Level.FENCE if is_off or was_off else Level.CORDON
    return [Intent(reason, level, deletes_claims=observed.is_karpenters)]


def _terminated(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if _is_up(observed):
        return [Intent(reason, Level.CORDON)]
    keeps_node = observed.is_karpenters or _is_control_plane(observed)
    return [
        Intent(reason, Level.FENCE if keeps_node else Level.REMOVE, deletes_claims=observed.is_karpenters)
    ]


def _voluntary(reason: Notice, observed: Observed, evicts: Evicts) -> Intent:
    if observed.is_karpenters:
        return Intent(reason, deletes_claims=True, budgeted=True)
    return Intent(reason, Level.DRAIN, evicts, budgeted=True)


def _is_up(observed: Observed) -> bool:
    """Such an answer may be stale, but no fence stands against it."""
    return isinstance(observed.instance, Instance) and observed.instance.state in UP


def _is_control_plane(observed: Observed) -> bool:
    return bool(observed.node and observed.node.is_control_plane)


def _do_not_disrupt(observed: Observed) -> bool:
    asked = any(found.annotations.get("karpenter.sh/do-not-disrupt") == "true" for found in observed.objects)
    return asked and observed.is_karpenters


_RULES: dict[Kind, Callable[[Notice, Observed, Policy], list[Intent]]] = {
    Kind.SPOT: _warning,
    Kind.RESERVATION: _warning,
    Kind.HIBERNATE: _hibernation,
    Kind.HOOK: _hook,
    Kind.REBALANCE: _rebalance,
    Kind.RETIREMENT: _maintenance,
    Kind.REBOOT: _maintenance,
    Kind.STOPPING: _going_down,
    Kind.SHUTTING_DOWN: _going_down,
    Kind.STOPPED: _stopped,
    Kind.TERMINATED: _terminated,
}
if _without_rule := set(REASONS) - _RULES.keys():
    raise TypeError(f"core/rules.py has no rule for {', '.join(_without_rule)}")
