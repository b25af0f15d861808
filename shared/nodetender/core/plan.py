"""Plan: what was asked and what was seen become actions, and a time to look again.

Notices become reasons (`believe`), reasons become intents (`rules`), and the intents that are due merge
into one (`case`). Each step then compares one kind of object with that intent and gives the difference, so
undoing is the same comparison with a weaker intent.
"""

from datetime import datetime, timedelta

from nodetender.core import wording
from nodetender.core.context import PlanContext, assess, mark_in_force
from nodetender.core.model.actions import Action, Decision, Delete, Forward
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import NOTICE_PERIOD, OFF, WARNINGS
from nodetender.core.model.objects import FENCE_TAINT, Node
from nodetender.core.model.observed import NoInstance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import EVICTION_DELAY, FollowUp, Request, Work
from nodetender.core.progress import outcome, progress_so_far, start
from nodetender.core.requeue import Booking, book, is_anothers_turn, is_overdue
from nodetender.core.rules import Level, left_alone
from nodetender.core.steps import kube_events as announcements
from nodetender.core.steps.hooks import answer_hooks, prove_hooks
from nodetender.core.steps.node import Change, change_to, node_patch
from nodetender.core.steps.pods import Drain, drain
from nodetender.core.steps.slots import free_slot

VOLUME_WAIT = timedelta(minutes=2)


def plan(work: Work, observed: Observed, policy: Policy, now: datetime) -> Decision:
    if why := left_alone(observed, policy):
        return Decision(f"left alone: {why}", actions=_present(free_slot(work.instance_id, observed.lease)))

    context = assess(work, observed, policy, now)
    progress = progress_so_far(context)
    if pods := _pods_step(context, progress):
        progress = pods.progress
    removal = _removal_step(context)
    node = None if removal else observed.node  # one that stays
    change = change_to(context.level, node) if node else Change()
    marked = node and context.reasons and (context.is_urgent or not node.mark_is_unreadable)
    booking = book(context, change, progress, pods) if marked else Booking()
    # A follow-up reports the outcome if it finds the Node gone, so nobody else may while one is on the way.
    finished = None if booking.kept and progress else outcome(context, progress, pods)
    if finished and progress:
        progress = progress.model_copy(update={"finished": True})
    mark = _mark(context, change, progress, booking) if marked else None
    reports = (start(context, progress), finished)

    actions = _present(
        *prove_hooks(context),
        context.budget.take,
        node_patch(node, change, mark) if node else None,
        *announcements.of_news(context),
        *announcements.of_change(context, change),
        # Reports follow the write that makes them true: the Node's patch, or else the claim's delete.
        *(reports if observed.node else ()),
        *announcements.of_outcome(context, finished),
        *_claims_step(context),
        *(() if observed.node else reports),
        *(pods.actions if pods else ()),
        *answer_hooks(context, pods),
        *removal,
        free_slot(work.instance_id, observed.lease) if removal else context.budget.free,
    )
    return Decision(
        why=wording.why(context),
        rule=wording.rule(context),
        evidence="a live notice" if observed.instance is NoInstance.UNKNOWN else context.belief.evidence,
        actions=actions,
        reasons=context.reasons,
        requeue_at=booking.requeue_at,
        follow_up=_follow_up(mark, now) if mark and not booking.kept else None,
    )


def lists_pods(work: Work, node: Node, now: datetime) -> bool:
    """Whether this is the look at a drain: the booked follow-up, or one in its place."""
    mark = mark_in_force(work, node)
    if not (mark and mark.progress and mark.progress.drain_start):
        return False
    its_turn = (work.carried() and work.holds(mark)) or is_overdue(mark, now)
    return its_turn and not any(reason.kind in OFF for reason in mark.reasons)


def _pods_step(context: PlanContext, progress: Progress | None) -> Drain | None:
    node, pods = context.observed.node, context.observed.pods
    began = context.before and context.before.drain_start
    began_earlier = began and context.now >= began + EVICTION_DELAY
    if not (node and context.intent and progress and context.draining and began_earlier) or pods is None:
        return None
    return drain(pods, node, context.intent, progress, context.policy, context.now)


def _claims_step(context: PlanContext) -> list[Action]:
    warnings = [one for one in context.work.notices if one.kind in WARNINGS and one.is_live(context.now)]
    # Karpenter must hear of the Spot pool before it replaces the claim, even one that is already going.
    forwards = [Forward(warnings[0].event_id)] if warnings and context.observed.claims else []
    if not context.doomed_claims:
        return [*forwards]
    return [*forwards, *map(Delete, context.doomed_claims), *announcements.of_claims_deleted(context)]


def _removal_step(context: PlanContext) -> list[Action]:
    node = context.observed.node
    if (
        not (node and context.intent and context.level is Level.REMOVE)
        or node.deletion
        or is_anothers_turn(context)
    ):
        return []
    fenced_earlier = node.has_taint(FENCE_TAINT) and context.before and context.before.finished
    detaching = node.volumes and context.now < context.intent.reason.time + VOLUME_WAIT
    return [Delete(node), *announcements.of_node_deleted(context)] if fenced_earlier and not detaching else []


def _mark(context: PlanContext, change: Change, progress: Progress | None, booking: Booking) -> Mark:
    return Mark(
        says=wording.says(context, progress),
        version=1,
        instance_id=context.work.instance_id,
        reasons=context.reasons,
        added=change.ours,
        karpenter=context.observed.is_karpenters,
        progress=progress,
        requeue_at=booking.requeue_at,
        requeue_owner=booking.requeue_owner,
    )


def _follow_up(mark: Mark, now: datetime) -> FollowUp | None:
    if not (mark.requeue_owner and mark.requeue_at):
        return None
    live_then = any(reason.is_live(mark.requeue_at - EVICTION_DELAY) for reason in mark.reasons)
    urgent = live_then and mark.requeue_at - now <= NOTICE_PERIOD
    return FollowUp(Request.about(mark.instance_id, mark=mark), mark.requeue_at, urgent)


def _present(*actions: Action | None) -> tuple[Action, ...]:
    return tuple(action for action in actions if action is not None)
