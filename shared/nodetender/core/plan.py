"""Plan: what was asked and what was observed become actions, and a time to come back.

Notices become reasons (`evidence`), reasons become intents (`rules`), and the intents that are due merge
into one (`context`). Each of the `steps` then compares one kind of object with that intent and gives the
difference, so undoing is the same comparison with a weaker intent. `ordering` says what needs what.
"""

from dataclasses import replace
from datetime import datetime

from nodetender.core import requeue, status, wording
from nodetender.core.context import PlanContext, assess
from nodetender.core.model.actions import Complete
from nodetender.core.model.intent import Level
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.observed import NoInstance, Observed
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import Work
from nodetender.core.model.result import Result
from nodetender.core.next_pass import QUEUE_LAG, NextPass, next_pass_of
from nodetender.core.ordering import Steps, in_order
from nodetender.core.owner import owned_until
from nodetender.core.rules import hook_terms, is_annotated_ignore, left_alone
from nodetender.core.steps import blockage, hooks, load_balancers
from nodetender.core.steps.claims import goes_before_the_cordon, is_karpenters_own_doing
from nodetender.core.steps.drain import Drain, drain_of
from nodetender.core.steps.launches import launches_step
from nodetender.core.steps.node import Change, change_to, node_patch
from nodetender.core.steps.pods import strays_step
from nodetender.core.steps.removal import removal
from nodetender.core.steps.slots import free_slot


def plan(work: Work, observed: Observed, policy: Policy, now: datetime) -> Result:
    if observed.scan_due:
        why = "only a scan can find its objects, and the next is not due yet"
        return Result(why, requeue=requeue.until_scan(work, observed.scan_due, now))
    if observed.is_unreachable:
        return _keeping_hooks_waiting(work, observed, policy, now)
    context = assess(work, observed, policy, now)
    # An annotation is a wish to be left alone from now on, so what we added is first taken away.
    undoes = (
        is_annotated_ignore(observed)
        and policy.mode is not Mode.IGNORE
        and observed.node
        and observed.node.mark
    )
    if left_alone(observed, policy) and not undoes:
        return _left_alone(context)
    if is_karpenters_own_doing(context):
        return Result("Karpenter is removing the node", evidence=context.evidence.words, mode=context.mode)
    return _plan(context)


def _left_alone(context: PlanContext) -> Result:
    actions = (*strays_step(context), *free_slot(context.work, context.observed.lease))
    result = Result(wording.why(context), actions=actions, mode=context.mode)
    if context.policy.mode is Mode.IGNORE or not any(one.launch_hook for one in context.work.notices):
        return result
    # A Node that opts out wants to be kept, and a launch hook that is not answered can end its instance.
    result = replace(result, actions=(*actions, *launches_step(context)))
    return requeue.with_requeue(context, result, None, NextPass())


def _plan(context: PlanContext) -> Result:
    drain = drain_of(context, status.progress_so_far(context))
    level = Level.CORDON if load_balancers.stays_in(context, drain) else context.level
    progress = blockage.with_blockage(context, status.progress_at(level, context, drain), drain)
    deletion = removal(context)
    node = None if deletion else context.observed.node  # one that stays
    change = change_to(level, node) if node else Change()
    is_marked = node and context.reasons and (context.is_urgent or not node.mark_is_unreadable)
    next_pass = next_pass_of(context, change, progress, drain) if is_marked else NextPass()
    # A follow-up reports the outcome if it finds the Node gone, so nobody else may while one is on the way.
    finished = None if next_pass.is_owned_elsewhere and progress else status.outcome(context, progress, drain)
    progress = status.with_outcome(progress, finished)
    carried, written = _marks(context, change, progress, next_pass) if is_marked else (None, None)
    patches_later = goes_before_the_cordon(context, drain)
    patch = node_patch(node, change, written) if node and not patches_later else None
    steps = Steps(
        patch,
        drain,
        progress,
        deletion,
        status.start(context, progress),
        finished,
        next_pass.is_owned_elsewhere,
    )
    result = requeue.with_requeue(context, _result(context, steps, drain, next_pass), carried, next_pass)
    return requeue.as_the_only_record(result) if patches_later else result


def _result(context: PlanContext, steps: Steps, drain: Drain | None, next_pass: NextPass) -> Result:
    is_unasked = context.observed.instance is NoInstance.UNKNOWN
    return Result(
        why=wording.why(context),
        rule=wording.rule(context),
        evidence="a live notice" if is_unasked and context.is_urgent else context.evidence.words,
        actions=in_order(context, steps),
        reasons=context.reasons,
        next_pass=next_pass.at,
        next_step=next_pass.next_step,
        mode=context.mode,
        verdicts={pod.key: str(verdict) for pod, verdict in drain.verdicts} if drain else {},
    )


def _marks(
    context: PlanContext, change: Change, progress: Progress | None, next_pass: NextPass
) -> tuple[Mark, Mark]:
    """The mark that the follow-up carries, and the one that the Node should have. Waiting writes nothing."""
    mark = Mark(
        says=wording.says(context, progress),
        version=1,
        instance_id=context.work.instance_id,
        reasons=context.reasons,
        added=change.ours,
        karpenter=context.observed.is_karpenters,
        progress=progress,
        requeue_at=next_pass.at,
        requeue_owner=next_pass.owner,
        owned_until=next_pass.owned_until,
        last_report=context.evidence.takeover.last_report,
    )
    own = context.observed.node.mark if context.observed.node else None
    if own and not change and mark.says_the_same_as(own) and _is_still_owned(context, own, next_pass):
        return own.model_copy(update={"progress": progress}), own
    return mark, mark


def _is_still_owned(context: PlanContext, own: Mark, next_pass: NextPass) -> bool:
    until = owned_until(own)
    if not (until and next_pass.at) or context.work.is_unrecorded or not context.work.owns_requeue(own):
        return False
    return next_pass.at + QUEUE_LAG <= until


def _keeping_hooks_waiting(work: Work, observed: Observed, policy: Policy, now: datetime) -> Result:
    """With no requeue, the messages fail as for any other cluster that does not answer."""
    why = "the cluster does not answer, so its hook is kept waiting"
    waiting = {
        one.hook: one for one in work.live_notices(now) if one.hook and one.hook not in observed.ended_hooks
    }
    if not waiting or policy.mode is not Mode.ACT:
        return Result(why)
    overdue = [
        hook for hook, reason in waiting.items() if now >= hook_terms(reason, observed, policy).deadline
    ]
    beats = [hooks.heartbeat(hook, observed) for hook in waiting if hooks.is_heartbeat_due(work, now)]
    actions = (*map(Complete, overdue), *(() if overdue else beats))
    return Result(why, "wait", "a live notice", actions, requeue.until_reachable(work, now))
