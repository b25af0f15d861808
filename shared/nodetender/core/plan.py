"""Plan: what was asked and what was observed become actions, and a time to come back.

Notices become reasons (`evidence`), reasons become intents (`rules`), and the intents that are due merge
into one (`context`). Each of the `steps` then compares one kind of object with that intent and gives the
difference, so undoing is the same comparison with a weaker intent.
"""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from nodetender.core import requeue, status, wording
from nodetender.core.context import PlanContext, assess
from nodetender.core.mode import run_mode
from nodetender.core.model.actions import Action, Complete, Delete, Finished, Heartbeat, PatchNode, Started
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.observed import NoInstance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Work
from nodetender.core.model.result import Result, RunMode
from nodetender.core.rules import left_alone
from nodetender.core.steps import kube_events
from nodetender.core.steps.claims import claims_step
from nodetender.core.steps.hooks import answer_hooks, prove_hooks
from nodetender.core.steps.node import Change, change_to, node_patch
from nodetender.core.steps.pods import Drain, pods_step
from nodetender.core.steps.removal import removal
from nodetender.core.steps.slots import free_slot

T = TypeVar("T", bound=Action)


def plan(work: Work, observed: Observed, policy: Policy, now: datetime) -> Result:
    if observed.scan_due:
        why = "only a scan can find its objects, and the next is not due yet"
        return Result(why, requeue=requeue.until_scan(work, observed.scan_due, now))
    mode = run_mode(policy.mode, paused=observed.lease.paused)
    if why_not := left_alone(observed, policy):
        freed = free_slot(work.instance_id, observed.lease)
        return Result(f"left alone: {why_not}", actions=tuple(freed), mode=mode)
    return _plan(assess(work, observed, policy, now), mode)


def _plan(context: PlanContext, mode: RunMode) -> Result:
    progress = status.progress_so_far(context)
    if drain := pods_step(context, progress):
        progress = drain.progress
    deletion = removal(context)
    node = None if deletion else context.observed.node  # one that stays
    change = change_to(context.level, node) if node else Change()
    is_marked = node and context.reasons and (context.is_urgent or not node.mark_is_unreadable)
    following = requeue.next_pass(context, change, progress, drain) if is_marked else requeue.NextPass()
    # A follow-up reports the outcome if it finds the Node gone, so nobody else may while one is on the way.
    finished = None if following.is_anothers and progress else status.outcome(context, progress, drain)
    if finished and progress:
        progress = progress.model_copy(update={"finished": True})
    mark = _mark(context, change, progress, following) if is_marked else None
    patch = node_patch(node, change, mark) if node else None

    result = Result(
        why=wording.why(context),
        rule=wording.rule(context),
        evidence="a live notice"
        if context.observed.instance is NoInstance.UNKNOWN
        else context.evidence.words,
        actions=_actions(context, patch, drain, deletion, status.start(context, progress), finished, mode),
        reasons=context.reasons,
        next_pass=following.at,
        mode=mode,
        verdicts={pod.key: ruling.why for pod, ruling in drain.verdicts} if drain else {},
    )
    return replace(result, requeue=requeue.requeue(context, result, mark, following))


def _actions(
    context: PlanContext,
    patch: PatchNode | None,
    drain: Drain | None,
    deletion: Delete | None,
    started: Started | None,
    finished: Finished | None,
    mode: RunMode,
) -> tuple[Action, ...]:
    proofs = tuple(prove_hooks(context))
    slot = _needing(proofs, [context.admission.take])
    first = (*proofs, *slot, *_needing((*proofs, *slot), [patch]))
    claims = claims_step(context, first)
    deleted_claims = tuple(action for action in claims if isinstance(action, Delete))
    # Reports follow the write that makes them true: the Node's patch, or else the claim's delete.
    reports = _needing(first if context.observed.node else (*first, *deleted_claims), [started, finished])
    answers = answer_hooks(context, drain, first)
    if mode is RunMode.PAUSED:
        answers = [
            Heartbeat(one.hook, needs=one.needs) if isinstance(one, Complete) else one for one in answers
        ]
    deleted_node = _needing((*first, *answers), [deletion])
    frees = deletion or context.admission.frees
    freed = free_slot(context.work.instance_id, context.observed.lease) if frees else []
    return (
        *first,
        *_needing(first, [*kube_events.of_news(context), *kube_events.of_patch(context, patch)]),
        *(reports if context.observed.node else ()),
        *_needing(first, kube_events.of_outcome(context, finished)),
        *claims,
        *_needing(deleted_claims, kube_events.of_claims_deleted(context) if deleted_claims else ()),
        *(() if context.observed.node else reports),
        *(drain.actions(first) if drain else ()),
        *answers,
        *deleted_node,
        *_needing(deleted_node, kube_events.of_node_deleted(context) if deletion else ()),
        *_needing((*first, *deleted_node), freed),
    )


def _needing(needs: tuple[Action, ...], actions: Iterable[T | None]) -> tuple[T, ...]:
    return tuple(replace(action, needs=needs) for action in actions if action)


def _mark(
    context: PlanContext, change: Change, progress: Progress | None, following: requeue.NextPass
) -> Mark:
    return Mark(
        says=wording.says(context, progress),
        version=1,
        instance_id=context.work.instance_id,
        reasons=context.reasons,
        added=change.ours,
        karpenter=context.observed.is_karpenters,
        progress=progress,
        requeue_at=following.at,
        requeue_owner=following.owner,
    )
