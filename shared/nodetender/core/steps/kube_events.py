"""The Kubernetes Events that tell of a notice, and of what we did about it."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from nodetender.core import wording
from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Blocked, Finished, Outcome, PatchNode, PostEvent, Terminate
from nodetender.core.model.kinds import Family
from nodetender.core.model.mark import ANNOTATION, Addition
from nodetender.core.model.objects import Node, NodeClaim
from nodetender.core.model.pods import Pod
from nodetender.core.model.requests import KubeEvent

_OF_OUTCOME = {Outcome.DRAINED: "Drained", Outcome.TIMED_OUT: "DrainTimedOut"}


def of_news(context: PlanContext) -> Iterator[PostEvent]:
    for reason in context.evidence.reasons:
        if not reason.over and not context.is_recorded(reason):
            note = f"{context.work.instance_id}: {wording.describe(reason)}"
            warning = reason.kind.row.family is not Family.ADVICE
            yield from _on(
                context.observed.objects,
                str(reason.kind.row.event_reason),
                note,
                reason.time,
                warning=warning,
            )
    if (node := context.observed.node) and node.mark_is_unreadable:
        note = f"The annotation {ANNOTATION} is damaged or from a newer release, so nothing is undone."
        # An Event's name follows from its time, so a fixed time makes it one Event.
        yield from _on([node], "MarkUnreadable", note, node.created)


def of_patch(context: PlanContext, patch: PatchNode | None) -> Iterator[PostEvent]:
    if not patch:
        return
    for reason, happened, warning in (
        ("Cordoned", Addition.CORDON in patch.adds, True),
        ("Fenced", Addition.FENCE in patch.adds, True),
        ("Unfenced", Addition.FENCE in patch.removes, False),
        ("Uncordoned", Addition.CORDON in patch.removes, False),
    ):
        if happened:
            note = f"{reason} by nodetender: {wording.why(context)}"
            yield from _on([context.observed.node], reason, note, context.now, warning=warning)


def of_outcome(context: PlanContext, finished: Finished | None) -> Iterator[PostEvent]:
    if finished and (reason := _OF_OUTCOME.get(finished.result)):
        note = wording.outcome_in_words(finished)
        warning = bool(finished.blocked) or finished.result is not Outcome.DRAINED
        yield from _on([context.observed.node], reason, note, context.now, warning=warning)


def of_blockage(context: PlanContext, blocked: Blocked | None) -> Iterator[PostEvent]:
    if blocked:
        reason = "DrainUnblocked" if blocked.has_ended else "DrainBlocked"
        note = wording.blockage_in_words(blocked)
        yield from _on([context.observed.node], reason, note, context.now, warning=not blocked.has_ended)


def of_termination(context: PlanContext, terminate: Terminate) -> Iterator[PostEvent]:
    note = f"Drained, so nodetender has group {terminate.group} replace the instance: {_cause(context)}"
    return _on([context.observed.node], "ReplacingInstance", note, context.now, warning=False)


def of_claims_deleted(context: PlanContext) -> Iterator[PostEvent]:
    note = f"NodeClaim deleted by nodetender: {_cause(context)}"
    return _on(context.observed.objects, "TerminatingOnInterruption", note, context.now)


def of_node_deleted(context: PlanContext) -> Iterator[PostEvent]:
    return _on(
        [context.observed.node], "NodeDeleted", f"Node deleted by nodetender: {_cause(context)}", context.now
    )


def of_pod_deleted(context: PlanContext, pod: Pod, why: str, grace_seconds: int) -> PostEvent:
    note = f"Deleted by nodetender, with {grace_seconds} s of grace: {why} ({_cause(context)})"
    return next(_on([pod], "DeletedPastDisruptionBudget", note, context.now))


def _cause(context: PlanContext) -> str:
    return wording.describe(context.intent.reason) if context.intent else wording.why(context)


def _on(
    targets: Iterable[Node | NodeClaim | Pod | None],
    reason: str,
    note: str,
    time: datetime,
    *,
    warning: bool = True,
) -> Iterator[PostEvent]:
    for target in filter(None, targets):
        event = KubeEvent(
            kind="Pod" if isinstance(target, Pod) else "Node" if isinstance(target, Node) else "NodeClaim",
            namespace=target.namespace,
            name=target.name,
            uid=target.uid,
            reason=reason,
            note=note.encode()[:1000].decode(errors="ignore"),  # the API server allows 1,024 bytes
            time=time,
            warning=warning,
        )
        yield PostEvent(event)
