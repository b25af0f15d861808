"""One rule for each kind of reason, which says what should become of the instance's objects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from nodetender.core.evidence.shift import has_our_cordon
from nodetender.core.model.intent import NEVER, Evicts, Intent, Level, Terms
from nodetender.core.model.kinds import REASONS, UP, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import FENCE_TAINT
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.policy import Mode, Policy, Response
from nodetender.core.model.workloads import DO_NOT_DISRUPT

KARPENTERS_TURN = timedelta(seconds=10)  # to begin its own drain, before we stand in
BUDGET_GIVES_WAY = timedelta(minutes=15)  # before maintenance starts
REPLACEMENT_WAIT = timedelta(minutes=5)  # where the instance is needed back, but no deadline presses
HOOK_OVERTIME = timedelta(hours=1)  # past `hook_timeout`, for held pods to stop one after another
# AWS ends a hook after 48 hours or 100 heartbeat timeouts, whichever is less, however many heartbeats come.
LONGEST_HOOK, MOST_HEARTBEATS = timedelta(hours=48), 100
HOOK_MARGIN = timedelta(seconds=10)
IGNORE = "nodetender.io/ignore"


def left_alone(observed: Observed, policy: Policy) -> str | None:
    """Why this instance is not ours to touch, if so."""
    if policy.mode is Mode.IGNORE:
        return "the policy's mode is ignore"
    for found in observed.objects:
        if found.says(IGNORE) == "true":
            return f"{found.name} is annotated {IGNORE}"
        for key in ("eks.amazonaws.com/compute-type", "sagemaker.amazonaws.com/compute-type"):
            if found.labels.get(key) in ("auto", "fargate", "hybrid", "hyperpod"):
                return f"AWS looks after {found.labels[key]} nodes"
    if any(claim.class_group == "eks.amazonaws.com" for claim in observed.claims):
        return "AWS looks after auto nodes"
    return None


def is_annotated_ignore(observed: Observed) -> bool:
    return any(found.says(IGNORE) == "true" for found in observed.objects)


def why_spared(reason: Notice, observed: Observed, policy: Policy) -> str | None:
    """Why this reason leads to no voluntary drain, if so."""
    if {Kind.REBALANCE: policy.rebalance, Kind.IMPAIRED: policy.impaired}.get(reason.kind) is Response.NOTIFY:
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
    is_hibernating = any(reason.kind is Kind.HIBERNATE for reason in reasons)
    rules = _RULES | dict.fromkeys((Kind.STOPPING, Kind.STOPPED), _hibernation) if is_hibernating else _RULES
    return tuple(intent for reason in reasons for intent in rules[reason.kind](reason, observed, policy))


def longest_wait(heartbeat_timeout: timedelta) -> timedelta:
    """How long AWS lets a hook hold its instance."""
    return min(LONGEST_HOOK, heartbeat_timeout * MOST_HEARTBEATS)


def hook_terms(reason: Notice, observed: Observed, policy: Policy) -> Terms:
    """The instance waits for us, so nothing is rushed."""
    timeout = reason.time + policy.hook_timeout
    heartbeat_timeout = reason.hook and observed.heartbeat_timeouts.get(reason.hook.name)
    aws_ends_it = reason.time + longest_wait(heartbeat_timeout or LONGEST_HOOK)
    # A hook that we hear of late still gets its overtime.
    progress = observed.node.mark.progress if observed.node and observed.node.mark else None
    overtime_from = max(timeout, (progress and progress.drain_start) or timeout)
    deadline = min(overtime_from + HOOK_OVERTIME, aws_ends_it - HOOK_MARGIN)
    return Terms(
        deadline=deadline,
        last_call_from=timeout if timeout < deadline - REPLACEMENT_WAIT else _half_way(reason.time, deadline),
        turns_from=timeout,
        protected_until=timeout,
        replacement_wait=REPLACEMENT_WAIT,
        goes_down=deadline,
    )


def _warning(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    # Half the notice is the PDB's, so that an operator has time for a switchover.
    last_call_from = _half_way(reason.time, reason.due)
    # Only the deadline cuts a replacement's time short.
    wait = max(reason.due - reason.time, REPLACEMENT_WAIT)
    terms = Terms(reason.due, last_call_from, replacement_wait=wait, goes_down=reason.due)
    drain = Intent(reason, Level.DRAIN, Evicts.EVERYTHING, terms=terms)
    if not observed.is_karpenters:
        return [drain]
    # Karpenter may have been running on this very node.
    return [
        Intent(reason, Level.CORDON, deletes_claims=True, terms=terms),
        replace(drain, start=reason.time + KARPENTERS_TURN),
    ]


def _hibernation(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    return [Intent(reason, Level.CORDON, deletes_claims=observed.is_karpenters)]


def _hook(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if reason.over:
        return [Intent(reason, Level.DRAIN)]
    return [Intent(reason, Level.DRAIN, Evicts.EVERYTHING, terms=hook_terms(reason, observed, policy))]


def _rebalance(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if why_spared(reason, observed, policy):
        return []
    if policy.rebalance is Response.CORDON:
        return [Intent(reason, Level.CORDON, budgeted=True)]
    return [_voluntary(reason, observed, Evicts.REPLACEABLE, NEVER, NEVER)]


def _maintenance(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if why_spared(reason, observed, policy):
        return [Intent(reason)]
    returns = reason.kind is Kind.REBOOT
    waits = _do_not_disrupt(observed) if observed.is_karpenters else returns
    lead_time = reason.due - policy.maintenance_lead_time
    intent = _voluntary(
        reason, observed, Evicts.REPLACEABLE if returns else Evicts.EVERYTHING, lead_time, reason.due
    )
    return [replace(intent, start=lead_time if waits else None, gives_way=reason.due - BUDGET_GIVES_WAY)]


def _impaired(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    """Never a fence: the machine may still run its pods, or come back."""
    if why_spared(reason, observed, policy):
        return [Intent(reason)]
    if policy.impaired is Response.CORDON or _do_not_disrupt(observed):
        return [Intent(reason, Level.CORDON, budgeted=True)]
    # Work is unlikely to finish here, so it is not waited for. A pod that asks not to be disrupted stays.
    drain = _voluntary(reason, observed, Evicts.REPLACEABLE, reason.time, NEVER)
    return [replace(drain, terms=replace(drain.terms, protected_until=NEVER))]


def _zonal_shift(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    return [Intent(reason, Level.CORDON)]


def _going_down(reason: Notice, observed: Observed, policy: Policy) -> list[Intent]:
    if observed.is_karpenters:
        # Karpenter taints the Node, so it needs no new cordon. But one of ours outlasts its own reason.
        return [Intent(reason, Level.CORDON if has_our_cordon(observed) else Level.NONE, deletes_claims=True)]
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
    # A kubelet can forge the mark. So a fence needs EC2's answer, and only a fenced Node is deleted.
    is_fenced = observed.node and observed.node.has_taint(FENCE_TAINT)
    if _is_up(observed) or (observed.instance is NoInstance.UNKNOWN and not is_fenced):
        return [Intent(reason, Level.CORDON)]
    keeps_node = observed.is_karpenters or _is_control_plane(observed)
    return [
        Intent(reason, Level.FENCE if keeps_node else Level.REMOVE, deletes_claims=observed.is_karpenters)
    ]


def _voluntary(
    reason: Notice, observed: Observed, evicts: Evicts, lead_time: datetime, goes_down: datetime
) -> Intent:
    """Until the lead time, work may finish, and no pod goes without its replacement."""
    terms = Terms(
        jobs_until=lead_time,
        protected_until=lead_time,
        replacement_wait=REPLACEMENT_WAIT,
        evicts_unreplaced_from=lead_time,
        goes_down=goes_down,
    )
    if observed.is_karpenters:
        return Intent(reason, Level.CORDON, deletes_claims=True, terms=terms, budgeted=True)
    bare_until = NEVER if evicts is Evicts.REPLACEABLE else lead_time
    return Intent(reason, Level.DRAIN, evicts, terms=replace(terms, bare_until=bare_until), budgeted=True)


def _half_way(start: datetime, end: datetime) -> datetime:
    return start + (end - start) / 2


def _is_up(observed: Observed) -> bool:
    """Such an answer may be stale, but no fence stands against it."""
    return isinstance(observed.instance, Instance) and observed.instance.state in UP


def _is_control_plane(observed: Observed) -> bool:
    return bool(observed.node and observed.node.is_control_plane)


def _do_not_disrupt(observed: Observed) -> bool:
    asked = any(found.says(DO_NOT_DISRUPT) == "true" for found in observed.objects)
    return asked and observed.is_karpenters


_RULES: dict[Kind, Callable[[Notice, Observed, Policy], list[Intent]]] = {
    Kind.SPOT: _warning,
    Kind.RESERVATION: _warning,
    Kind.CAPACITY_BLOCK: _warning,
    Kind.HIBERNATE: _hibernation,
    Kind.HOOK: _hook,
    Kind.REBALANCE: _rebalance,
    Kind.RETIREMENT: _maintenance,
    Kind.REBOOT: _maintenance,
    Kind.IMPAIRED: _impaired,
    Kind.ZONAL_SHIFT: _zonal_shift,
    Kind.STOPPING: _going_down,
    Kind.SHUTTING_DOWN: _going_down,
    Kind.STOPPED: _stopped,
    Kind.TERMINATED: _terminated,
}
if _without_rule := set(REASONS) - _RULES.keys():
    raise TypeError(f"core/rules.py has no rule for {', '.join(_without_rule)}")
