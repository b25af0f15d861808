"""Runs the consumer's `plan` look after look, on copies that each look's actions change."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from nodetender.core.model.actions import Complete, Decision, Delete, Evict, Finished, Patch, Write, WriteSlot
from nodetender.core.model.objects import Node, NodeClaim
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import POLL, Request, Work
from nodetender.core.plan import lists_pods, plan
from nodetender_cli.plan.budgets import Budgets, Pod, refusals

MOST_LOOKS = 1000  # a budget can hold a voluntary drain for ever
LAST_STRETCH = timedelta(minutes=1)  # of a hook's time, in which its pods are deleted


@dataclass(frozen=True)
class Rehearsed:
    time: datetime
    decision: Decision
    blocked: dict[str, str]


def rehearse(
    look: Request, observed: Observed, policy: Policy, pods: Sequence[Pod], budgets: Budgets, now: datetime
) -> Iterator[Rehearsed]:
    """Supposes that an evicted pod is replaced by the next look, and that nobody else does anything."""
    present = {pod.key: pod for pod in pods}
    finished = False
    for number in range(MOST_LOOKS):
        request = Work({f"look-{number}": look})
        with_pods = observed.node and lists_pods(request, observed.node, now)
        decision = plan(
            request, replace(observed, pods=tuple(present.values()) if with_pods else None), policy, now
        )
        evicted = [present[write.pod.key] for write in decision.writes if isinstance(write, Evict)]
        blocked = refusals(evicted, budgets)
        yield Rehearsed(now, decision, blocked)

        for write in decision.writes:
            observed = _after(write, observed, now)
        gone = pods_gone(decision, blocked)
        present = {key: pod for key, pod in present.items() if key not in gone}
        finished |= any(isinstance(action, Finished) for action in decision.actions)
        # What comes long after the outcome depends on what becomes of the instance.
        if not (decision.requeue_at and observed.node) or (finished and decision.requeue_at > now + POLL):
            return
        carried = observed.node.mark and observed.node.mark.with_refusals(blocked)
        look, now = Request.about(look.instance_id, mark=carried), decision.requeue_at
        if not gone and (blocked or not present):  # only a hook's end can change anything now
            waits = policy.hook_timeout if blocked else min(policy.hook_timeout, policy.load_balancer_wait)
            now = max([now, *(one.time + waits - LAST_STRETCH for one in decision.reasons if one.hook)])


def pods_gone(decision: Decision, blocked: Mapping[str, str]) -> dict[str, str]:
    """How each pod that this look removes goes."""
    gone = {}
    for write in decision.writes:
        if isinstance(write, Evict) and write.pod.key not in blocked:
            gone[write.pod.key] = "evicted"
        elif isinstance(write, Delete) and isinstance(write.target, Pod):
            gone[write.target.key] = "deleted"
    return gone


def _after(write: Write, observed: Observed, now: datetime) -> Observed:
    match write:
        case Patch(Node() as node, body):
            return replace(observed, node=_patched(node, body))
        case Delete(Node()):
            return replace(observed, node=None)
        case Delete(NodeClaim()):
            return replace(
                observed, claims=tuple(one.model_copy(update={"deletion": now}) for one in observed.claims)
            )
        case WriteSlot(lease):
            return replace(observed, lease=lease)
        case Complete(hook):
            return replace(observed, ended_hooks=observed.ended_hooks | {hook})
    return observed


def _patched(node: Node, body: Mapping[str, Any]) -> Node:
    # A new model, not a copy, which would keep the cached mark.
    fields, spec = {name: getattr(node, name) for name in Node.model_fields}, body["spec"]
    for key in ("labels", "annotations"):
        merged = fields[key] | body["metadata"].get(key, {})
        fields[key] = {name: value for name, value in merged.items() if value is not None}
    fields["cordoned"] = bool(spec.get("unschedulable", node.cordoned))
    fields["taints"] = spec.get("taints", node.taints) or ()
    return Node(**fields)
