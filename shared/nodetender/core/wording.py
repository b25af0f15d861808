"""What people read: the mark's first words, and the decision log's `rule` and `why`."""

from datetime import UTC, datetime

from nodetender.core.context import PlanContext
from nodetender.core.evidence import expiry
from nodetender.core.evidence.takeover import Kubelet
from nodetender.core.model.actions import Blocked, Finished
from nodetender.core.model.intent import Level
from nodetender.core.model.kinds import MAINTENANCE, VOLUNTARY, Kind
from nodetender.core.model.mark import Progress
from nodetender.core.model.notices import Notice
from nodetender.core.rules import left_alone, why_spared

_TAKEN_OVER = "the instance is off, but a kubelet still reports on its Node: another machine has it"
_UNPROVEN = "the instance is off, but its Node is Ready: waiting to see whether a kubelet reports"


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def describe(reason: Notice) -> str:
    words = f"{reason.kind.row.words} ({reason.about})" if reason.about else reason.kind.row.words
    return f"{words} on {clock(reason.due)}" if reason.kind in MAINTENANCE else words


def says(context: PlanContext, progress: Progress | None) -> str:
    """At most 130 characters, which is what `kubectl describe` shows."""
    if not (context.intent and progress):
        noted = _TAKEN_OVER if context.evidence.taken_over else describe(context.reasons[0])
        return f"Noted by nodetender: {noted}"
    reason = describe(context.intent.reason.model_copy(update={"about": ""}))
    if context.level is Level.NONE:
        return f"NodeClaim deleted by nodetender: {reason}"
    if context.intent.reason.kind.row.proves_itself and context.level < Level.FENCE:
        return f"Cordoned by nodetender: {reason}; the instance dies at {clock(context.intent.reason.due)}"
    ends = [expiry(intent.reason, context.policy) for intent in context.admission.intents if intent.level]
    until = context.intent.reason.kind.row.until if None in ends else clock(max(filter(None, ends)))
    return (
        f"{'Fenced' if context.level >= Level.FENCE else 'Cordoned'} by nodetender: {reason}; until {until}"
    )


def rule(context: PlanContext) -> str:
    if context.intent:
        return f"{context.intent.reason.kind}/{'karpenter' if context.observed.is_karpenters else 'plain'}"
    if context.intents:
        return "wait"
    return "undo" if context.mark and context.observed.node else "none"


def why(context: PlanContext) -> str:
    if context.evidence.taken_over:
        return _TAKEN_OVER
    if why_not := left_alone(context.observed, context.policy):
        return f"left alone: {why_not}"
    if context.evidence.takeover.kubelet is Kubelet.UNPROVEN:
        return _UNPROVEN
    if context.observed.node and context.observed.node.mark_is_unreadable and context.level is Level.NONE:
        return "the Node's mark is damaged or from a newer release"
    if context.intent and (context.level > Level.NONE or context.intent.deletes_claims):
        return describe(context.intent.reason)
    return _why_nothing_is_due(context)


def _why_nothing_is_due(context: PlanContext) -> str:
    if context.admission.waiting:
        return f"{describe(context.admission.waiting.reason)}: waiting for a budget slot"
    if context.admission.shifted:
        return f"{describe(context.admission.shifted.reason)}: waiting for a zonal shift to end"
    if later := {intent.start: intent.reason for intent in context.intents if intent.start}:
        return f"{describe(later[min(later)])}: waiting until {clock(min(later))}"
    if context.evidence.reasons:
        reason = context.evidence.reasons[0]
        spared = reason.kind in VOLUNTARY and why_spared(reason, context.observed, context.policy)
        return f"{describe(reason)}: {spared or 'there is nothing to do for it now'}"
    if news := [one for one in context.work.notices if one.kind in (Kind.LAUNCH, Kind.REPLACED)]:
        return describe(news[0])
    return "the last reason has ended" if context.mark else "no notice holds any longer"


def blockage_in_words(blocked: Blocked) -> str:
    how = "no longer blocked" if blocked.has_ended else f"blocked since {clock(blocked.since)}"
    if blocked.taken_over_by:
        how = f"taken over by the {describe(blocked.taken_over_by)}. It was blocked"
    return f"The drain for the {describe(blocked.reason)} is {how} by {_with_causes(blocked.pods)}"


def outcome_in_words(finished: Finished) -> str:
    blocked = _with_causes(finished.blocked)
    words = f"{finished.result}; pods: {finished.evicted} evicted"
    words += f", {len(finished.deleted)} deleted at the deadline"
    if refused := finished.blocked.keys() - set(finished.deleted):
        words += f", {len(refused)} refused"
    if finished.stayed:
        words += f"; staying, since they tolerate the fence: {', '.join(finished.stayed)}"
    return f"{words}; blocked: {blocked}" if blocked else words


def _with_causes(pods: dict[str, str]) -> str:
    return ", ".join(f"{pod} ({cause})" for pod, cause in pods.items())
