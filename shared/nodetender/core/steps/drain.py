"""A drain is one pass's verdicts on a Node's pods, with the progress and the times that follow from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from nodetender.core.context import PlanContext
from nodetender.core.model.actions import TakeTurn
from nodetender.core.model.intent import NEVER
from nodetender.core.model.mark import Progress
from nodetender.core.model.pods import Pod
from nodetender.core.model.requests import EVICTION_DELAY
from nodetender.core.model.result import RunMode
from nodetender.core.model.workloads import is_released
from nodetender.core.steps.release import lacks_a_replacement
from nodetender.core.steps.situation import MARGIN, Situation
from nodetender.core.steps.turns import take_turns
from nodetender.core.steps.verdicts import Do, Verdict, verdict_on

BINDING_LAG = timedelta(seconds=5)  # a scheduler that chose the Node just before the cordon can still bind

Verdicts = Sequence[tuple[Pod, Verdict]]


@dataclass(frozen=True)
class Drain:
    situation: Situation
    verdicts: Verdicts
    turn: TakeTurn | None

    @property
    def remaining(self) -> Verdicts:
        return _remaining(self.verdicts)

    @property
    def is_past_binding_lag(self) -> bool:
        """No pod can still be on its way here."""
        return self.situation.now >= self.situation.began + BINDING_LAG

    @property
    def is_done(self) -> bool:
        return self.is_past_binding_lag and not self.remaining

    @property
    def is_out_of_time(self) -> bool:
        """Pods remain, and waiting for them is of no more use."""
        situation, remaining = self.situation, self.remaining
        if remaining and all(verdict.is_given_up for _, verdict in remaining):
            return True
        # A drain that began late still tries each pod first.
        are_told = all(pod.deletion or situation.was_refused(pod) for pod, _ in remaining)
        ends = (
            situation.terms.deadline
            if are_told
            else max(situation.terms.deadline, situation.began + MARGIN * 2)
        )
        return bool(remaining) and situation.now >= ends and not self._late_drain_still_deletes

    @property
    def progress(self) -> Progress:
        earlier, remaining = self.situation.progress, self.remaining
        # Our condition on a pod tells of its delete even if the follow-up that knew of it was lost.
        deleted = {*earlier.deleted, *(pod.key for pod, _ in self.verdicts if pod.was_deleted_by_us)}
        present = {pod.key for pod, _ in remaining if not pod.deletion}
        blocked = earlier.blocked | {pod.key: one.blocked_by for pod, one in remaining if one.blocked_by}
        update = {
            "pods": max(earlier.pods, len(remaining)),
            "untold": len(present),
            "blocked": {pod: cause for pod, cause in blocked.items() if pod in present or pod in deleted},
            "deleted": tuple(sorted(deleted)),
            "emptied": earlier.emptied or (self.situation.now if self.is_done else None),
        }
        return earlier.model_copy(update=update | self._given_back(present))

    def times(self) -> Iterator[datetime]:
        """When time alone changes a verdict, or the outcome."""
        situation = self.situation
        if not self.is_past_binding_lag:
            yield situation.began + BINDING_LAG
        for pod, verdict in self.verdicts:
            yield verdict.until
            if verdict.do is not Do.STAY:
                yield situation.terms.deadline if pod.deletion else situation.last_call(pod)
        if self.remaining:
            yield from (situation.terms.turns_from, situation.terms.deadline)

    def _given_back(self, present: set[str]) -> dict[str, object]:
        """Such a pod is released again later, or never."""
        earlier = self.situation.progress
        just_now = {
            pod.key: verdict.release_again_at for pod, verdict in self.verdicts if verdict.do is Do.GIVE_BACK
        }
        again = {pod: time for pod, time in (earlier.release_again | just_now).items() if pod in present}
        never = {pod for pod, time in again.items() if time == NEVER}
        return {
            "not_replaceable": tuple(sorted({*earlier.not_replaceable, *never})),
            "release_again": {pod: time for pod, time in again.items() if pod not in never},
        }

    @property
    def _late_drain_still_deletes(self) -> bool:
        began_late = self.situation.now < self.situation.began + MARGIN * 2
        return began_late and any(verdict.do is Do.DELETE for _, verdict in self.verdicts)


def drain_of(context: PlanContext, progress: Progress | None) -> Drain | None:
    """None unless pods are on their way out, and this pass has listed them."""
    if not (situation := _situation(context, progress)):
        return None
    pods = context.observed.pods or ()
    first_round = [(pod, verdict_on(pod, situation)) for pod in pods]
    if late_cutoff := _late_cutoff(first_round, situation):
        situation = replace(
            situation, progress=situation.progress.model_copy(update={"late_cutoff": late_cutoff})
        )
    remaining = _remaining(first_round)
    whose_turn, turn = take_turns(_held(remaining, situation), situation)
    situation = replace(
        situation,
        ordinary_pods_remain=any(
            not (pod.is_critical or verdict.is_given_up or verdict.is_late) for pod, verdict in remaining
        ),
        miscounting_pdbs=_miscounting_pdbs(remaining, situation),
        whose_turn=whose_turn,
    )
    return Drain(situation, [(pod, verdict_on(pod, situation)) for pod in pods], turn)


def _situation(context: PlanContext, progress: Progress | None) -> Situation | None:
    node, intent = context.observed.node, context.intent
    if not (node and intent and progress and progress.drain_start and context.is_draining):
        return None
    if context.observed.pods is None:
        return None
    began = progress.drain_start
    return Situation(
        intent,
        context.observed,
        context.policy,
        progress,
        context.now,
        began,
        evicts_from=began if context.work.is_alone else began + EVICTION_DELAY,
        # A first pass, and voluntary work, count as cordoned: they send the cordon, and the actions that rely
        # on it need that patch.
        is_cordoned=node.cordoned or not context.has_begun_draining or context.is_voluntary,
        acts=context.mode is RunMode.ACT,
    )


def _remaining(verdicts: Verdicts) -> Verdicts:
    return [(pod, verdict) for pod, verdict in verdicts if verdict.do is not Do.STAY]


def _late_cutoff(verdicts: Verdicts, situation: Situation) -> datetime | None:
    """A hook's instance dies when we say so. Its late arrivals are told when all the others have gone."""
    if situation.terms.turns_from == NEVER or situation.progress.late_cutoff:
        return None
    if any(not (verdict.is_late or verdict.is_given_up) for _, verdict in _remaining(verdicts)):
        return None
    return max((pod.created for pod, verdict in verdicts if verdict.is_late), default=None)


def _held(remaining: Verdicts, situation: Situation) -> list[Pod]:
    if situation.now < situation.terms.turns_from:
        return []
    evicted = (pod for pod, verdict in remaining if verdict.do is Do.EVICT)
    return [pod for pod in evicted if situation.was_refused(pod) and situation.may_delete(pod)]


def _miscounting_pdbs(remaining: Verdicts, situation: Situation) -> frozenset[str]:
    def is_uncounted(pod: Pod, verdict: Verdict) -> bool:
        if not is_released(pod) or pod.deletion:
            return verdict.do is Do.REPLACE
        workload = situation.workload(pod)
        return not workload or lacks_a_replacement(workload)

    return frozenset(
        pdb.key for pod, verdict in remaining if is_uncounted(pod, verdict) for pdb in situation.pdbs(pod)
    )
