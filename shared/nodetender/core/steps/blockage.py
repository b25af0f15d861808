"""A drain with no deadline overrides no PDB, so it can wait for ever. When it is stuck, somebody is told."""

from datetime import timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import Blocked, Finished
from nodetender.core.model.kinds import MAINTENANCE
from nodetender.core.model.mark import Progress
from nodetender.core.steps.drain import Drain

STUCK_AFTER = timedelta(minutes=15)


def with_blockage(context: PlanContext, progress: Progress | None, drain: Drain | None) -> Progress | None:
    """Says since when pods have been refused. Those left to finish were never asked to go."""
    if not progress:
        return None
    can_be_stuck = context.is_draining and context.intent and not context.intent.terms.is_timed
    if not (can_be_stuck and _blocked(progress)):
        return progress.model_copy(update={"blocked_since": None, "stuck": False})
    if not drain:
        return progress
    since = progress.blocked_since or context.now.replace(microsecond=0)
    is_stuck = context.now >= since + STUCK_AFTER or (_is_within_the_lead_time(context) and _is_idle(drain))
    if not (progress.stuck or is_stuck):
        return progress.model_copy(update={"blocked_since": since})
    return progress.model_copy(update={"blocked_since": since, "stuck": True, "blocked": _naming_pdbs(drain)})


def news(context: PlanContext, progress: Progress | None, finished: Finished | None) -> Blocked | None:
    """Only on the pass in which the drain gets stuck, or stops being so."""
    # The Node's own mark says whether the drain has been reported as stuck. A follow-up's copy can be older.
    mark = context.observed.node.mark if context.observed.node else context.mark
    was_stuck, is_stuck = _if_stuck(mark.progress if mark else None), _if_stuck(progress)
    if is_stuck and context.intent and not was_stuck:
        return Blocked(context.intent.reason, _blocked(is_stuck), is_stuck.blocked_since or context.now)
    # With no Node to record it on, only the pass that reports the outcome may say so.
    if mark and was_stuck and not is_stuck and (context.observed.node or finished):
        urgent = next((reason for reason in context.reasons if reason.is_live(context.now)), None)
        since = was_stuck.blocked_since or context.now
        return Blocked(mark.reasons[0], _blocked(was_stuck), since, has_ended=True, taken_over_by=urgent)
    return None


def _if_stuck(progress: Progress | None) -> Progress | None:
    return progress if progress and progress.stuck else None


def _blocked(progress: Progress) -> dict[str, str]:
    return {pod: cause for pod, cause in progress.blocked.items() if pod not in progress.deleted}


def _naming_pdbs(drain: Drain) -> dict[str, str]:
    """A pod that waits for its replacement has met no refusal that would name its PDB."""
    blocked = dict(drain.progress.blocked)
    for pod, _ in drain.remaining:
        pdb = drain.situation.holding_pdb(pod)
        if pdb and pod.key in blocked and pdb not in blocked[pod.key]:
            blocked[pod.key] += f", and {pdb}"
    return blocked


def _is_within_the_lead_time(context: PlanContext) -> bool:
    lead_time = context.policy.maintenance_lead_time
    return any(one.kind in MAINTENANCE and context.now >= one.due - lead_time for one in context.reasons)


def _is_idle(drain: Drain) -> bool:
    """A refused pod whose replacement is starting may well be let go in a moment."""
    blocked = drain.progress.blocked
    return any(pod.key in blocked and not verdict.serves for pod, verdict in drain.remaining)
