"""What a pass must read before it can plan. The consumer and the simulator ask the same questions.

The first few need only the messages and the Node. The rest go by what is known by then.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Protocol

from nodetender.core import status
from nodetender.core.context import PlanContext, assess, mark_in_force, notices_brought
from nodetender.core.evidence.shift import has_our_cordon
from nodetender.core.model.groups import Group
from nodetender.core.model.kinds import MAINTENANCE, OFF, Kind
from nodetender.core.model.mark import Addition
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import FENCE_TAINT, KubeletLease, Node
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.requests import Work
from nodetender.core.model.workloads import Workload, is_released
from nodetender.core.owner import is_overdue
from nodetender.core.phase import Phase, has_begun_draining
from nodetender.core.steps import replacement
from nodetender.core.steps.drain import BINDING_LAG, drain_of
from nodetender.core.steps.release import SMALL, is_replaced_at_any_size, why_never_replaced, why_not_replaced

QUICKEST_RESTART = timedelta(seconds=10)


class Source(Protocol):
    """Answers the questions that follow from the intent."""

    def read_kubelet_lease(self, node: Node) -> KubeletLease | None: ...
    def read_other_drains(self) -> frozenset[str]: ...
    def read_shifted_zones(self) -> frozenset[str]: ...
    def read_group(self, observed: Observed) -> Group | None: ...


def instance_state(work: Work, node: Node | None, now: datetime) -> bool:
    """Live notices need no word from EC2, and an instance that is ending can never run again."""
    notices = _in_play(work, node)
    if work.swept or not notices or any(not notice.is_live(now) for notice in work.notices):
        return True
    if node and not work.is_unrecorded and _has_heard_the_last(work, node, notices):
        return False
    return not all(notice.is_live(now) for notice in notices)


def launch_time(work: Work, node: Node | None, now: datetime) -> bool:
    """A copy of a warning can come after a stop and start. And only an instance that is up can still join."""
    warnings = [
        one for one in notices_brought(work, node.mark if node else None, now) if one.kind.row.proves_itself
    ]
    return any(not node or now - warning.time > QUICKEST_RESTART for warning in warnings)


def scheduled_events(work: Work, node: Node | None, now: datetime) -> bool:
    """When AWS Health or the sweep tells of maintenance, EC2's own dates count."""
    notices = _in_play(work, node) if work.swept else work.notices
    return any(notice.kind in MAINTENANCE for notice in notices) and not work.is_urgent(now)


def status_checks(work: Work, node: Node | None, now: datetime) -> bool:
    """Only the sweep asks, so the passes of a drain cost EC2 nothing more."""
    notices = _in_play(work, node) if work.swept else work.notices
    return any(notice.kind is Kind.IMPAIRED for notice in notices) and not work.is_urgent(now)


def capacity_blocks(work: Work, node: Node | None) -> bool:
    """A block can be extended up to the last moment."""
    return any(notice.kind is Kind.CAPACITY_BLOCK for notice in _in_play(work, node))


def budget(work: Work, node: Node | None) -> bool:
    return any(notice.kind.row.is_voluntary for notice in _in_play(work, node))


def hooks(work: Work, node: Node | None) -> set[Hook]:
    """Those whose heartbeat timeout matters."""
    carried = work.carried()
    notices = (*_in_play(work, node), *(carried.reasons if carried else ()))
    return {notice.waiting_hook for notice in notices if notice.waiting_hook}


def as_the_intent_needs(context: PlanContext, source: Source) -> PlanContext:
    """Each answer can change the intent, and so what is read next."""

    def knowing(**more: Any) -> PlanContext:
        return assess(context.work, replace(context.observed, **more), context.policy, context.now)

    # After EC2's answer, which is what makes it evidence.
    if (node := context.observed.node) and kubelet_lease(context):
        context = knowing(kubelet_lease=source.read_kubelet_lease(node))
    if context.admission.take:
        context = knowing(draining=source.read_other_drains())
    # After the other drains, which can cost a cordon its slot.
    if zonal_shift(context):
        context = knowing(shifted_zones=source.read_shifted_zones())
    if replacement.is_due(context):
        context = knowing(group=source.read_group(context.observed))
    return context


def kubelet_lease(context: PlanContext) -> bool:
    node = context.observed.node
    return bool(node and node.ready_since and context.is_off)


def zonal_shift(context: PlanContext) -> bool:
    """Only before the things that one holds back."""
    begins = context.is_voluntary and context.is_draining and not context.has_begun_draining
    uncordons = has_our_cordon(context.observed) and not context.level
    return begins or uncordons or replacement.is_due(context)


def pods(context: PlanContext) -> bool:
    """Only the requeue owner's follow-up drains, or a message that stands in for a lost one."""
    work, mark = context.work, context.mark
    if not context.observed.node:
        return False
    if work.has_released_pods or _must_hold_karpenter_off(context) or replacement.is_allowed(context):
        return True
    if context.is_off:  # to name those that the fence leaves
        return context.phase not in (Phase.SETTLED, Phase.FENCED) and bool(context.level or context.mark)
    if not context.is_draining:  # to give released pods back
        return has_begun_draining(mark) or has_begun_draining(work.carried())
    if not (mark and context.has_begun_draining):
        return False
    return bool(work.carried() and work.owns_requeue(mark)) or is_overdue(mark, context.now)


def pods_are_optional(context: PlanContext) -> bool:
    """A fence, and a doomed NodeClaim's delete, go ahead without the list."""
    return context.is_doomed and (context.is_off or not context.has_begun_draining)


def pods_again(context: PlanContext) -> bool:
    """Whether a list from the API server's cache could wrongly show the Node as drained.

    Not once pods have been seen: a cache that shows them gone is newer than the cordon.
    """
    earlier = context.earlier_progress
    if not (earlier and earlier.drain_start) or earlier.pods or earlier.finished:
        return False
    drain = context.now >= earlier.drain_start + BINDING_LAG and drain_of(
        context, status.progress_so_far(context)
    )
    return bool(drain and drain.is_done)


def workloads(context: PlanContext) -> list[Pod]:
    """The pods whose ReplicaSet and Deployment matter."""
    listed = [pod for pod in context.observed.pods or () if pod.is_active]
    return [pod for pod in listed if is_released(pod) or (_replaces(context) and not why_never_replaced(pod))]


def owners(replicas: int, here: Iterable[Pod], is_held: Callable[[Pod], bool]) -> bool:
    """Most pods are a large Deployment's, and for those the ReplicaSet's size says enough."""
    return replicas <= SMALL or any(
        is_released(pod) or is_replaced_at_any_size(pod, is_held=is_held(pod)) for pod in here
    )


def may_be_held(
    context: PlanContext, pdbs_in: Callable[[str], Iterable[PodDisruptionBudget]], pod: Pod
) -> bool:
    """True wherever `Situation.is_held_by_a_pdb` will be. Only Karpenter's nodes wait for the PDBs."""
    if context.earlier_progress and pod.key in context.earlier_progress.blocked:
        return True
    is_karpenters = bool(context.intent and context.intent.deletes_claims)
    return is_karpenters and any(not pdb.allowed and pdb.covers(pod) for pdb in pdbs_in(pod.namespace))


def siblings(workload: Workload, here: Iterable[Pod]) -> bool:
    """To pair released pods with replacements, or to count the Ready ones where some are not."""
    replica_set = workload.replica_set
    if not replica_set:
        return False
    is_short = replica_set.ready < replica_set.replicas
    return any(
        is_released(pod) or (is_short and not why_not_replaced(pod, workload, is_held=False)) for pod in here
    )


def held_pods(context: PlanContext) -> list[Pod]:
    """Those that wait for their PDB's turn."""
    progress, intent = context.earlier_progress, context.intent
    if (
        not (progress and intent and context.policy.delete_at_deadline)
        or context.now < intent.terms.turns_from
    ):
        return []
    return [pod for pod in context.observed.pods or () if pod.is_active and pod.key in progress.blocked]


def left_to_karpenter(context: PlanContext) -> list[Pod]:
    """We do not evict these, so only their PDBs can say why they are still there."""
    is_karpenters_turn = context.is_voluntary and any(claim.deletion for claim in context.observed.claims)
    return [pod for pod in context.observed.pods or () if pod.is_active and is_karpenters_turn]


def _has_heard_the_last(work: Work, node: Node, notices: tuple[Notice, ...]) -> bool:
    """Whether a follow-up can go by what EC2 told an earlier pass."""
    if not (carried := work.carried()):
        return False
    if not any(one.kind in OFF for one in notices):  # the `terminated` event, or the sweep, tells the rest
        return any(one.is_final for one in notices)
    # A Node is deleted only on EC2's own word, and a kubelet can forge the mark on it. A fence in the
    # follow-up's copy shows that the pass which sent it had that word.
    is_terminated = any(one.kind is Kind.TERMINATED and one.is_final for one in carried.reasons)
    is_fenced = Addition.FENCE in carried.added and node.has_taint(FENCE_TAINT)
    return is_terminated and is_fenced and not work.notices


def _in_play(work: Work, node: Node | None) -> tuple[Notice, ...]:
    mark = mark_in_force(work, node)
    return (*work.notices, *(mark.reasons if mark else ()))


def _replaces(context: PlanContext) -> bool:
    intent = context.intent
    return bool(
        context.policy.replace_first and context.is_draining and intent and intent.terms.replacement_wait
    )


def _must_hold_karpenter_off(context: PlanContext) -> bool:
    return bool(context.doomed_claims) and context.is_doomed and _replaces(context)
