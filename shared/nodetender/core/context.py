"""What one pass has settled before any step compares an object: the reasons, and the intent."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from nodetender.core.evidence import Evidence, weigh
from nodetender.core.evidence.hooks import TRUSTED_WITHOUT_HEARTBEAT
from nodetender.core.evidence.takeover import Kubelet
from nodetender.core.mode import run_mode
from nodetender.core.model.intent import Intent, Level, merge
from nodetender.core.model.kinds import OFF
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Node, NodeClaim
from nodetender.core.model.observed import NoInstance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Work
from nodetender.core.model.result import RunMode
from nodetender.core.owner import as_recorded, is_overdue
from nodetender.core.phase import Phase, phase_of
from nodetender.core.rules import intents_for, left_alone
from nodetender.core.steps.node import level_of
from nodetender.core.steps.slots import Admission, admit, is_voluntary_work

INTERRUPTION = timedelta(minutes=5)  # with no pass that acts; more than a lost follow-up explains


@dataclass(frozen=True)
class PlanContext:
    work: Work
    observed: Observed
    policy: Policy
    now: datetime
    mode: RunMode
    mark: Mark | None  # as it was before this pass
    evidence: Evidence
    intents: tuple[Intent, ...]  # due or not
    admission: Admission
    intent: Intent | None  # those that are due and admitted, merged

    @property
    def level(self) -> Level:
        return self.intent.level if self.intent else Level.NONE

    @cached_property
    def reasons(self) -> tuple[Notice, ...]:
        """Those worth recording."""
        return tuple(dict.fromkeys(intent.reason for intent in self.intents))

    @property
    def phase(self) -> Phase | None:
        """As it was before this pass."""
        return phase_of(self.mark, waits_for_slot=bool(self.admission.waiting))

    @property
    def earlier_progress(self) -> Progress | None:
        """What this pass carries on from."""
        if not (progress := self.mark and self.mark.progress):
            return None
        # A drain begins afresh where only a cordon is left, as under a zonal shift, or where an urgent reason
        # takes over from voluntary work. If that work has had its outcome, the new drain gets its own.
        is_taken_over = self.is_urgent and is_voluntary_work(self.mark)
        is_new = self.is_draining and (is_taken_over or not progress.drain_start)
        if progress.finished:
            return None if is_new else progress
        afresh = Progress(pods=progress.pods, excluded=progress.excluded, deleted=progress.deleted)
        return afresh if is_new or self._has_lost_overtime else progress

    @property
    def _has_lost_overtime(self) -> bool:
        """A hook's overtime runs from its drain's start, and a pause or an outage must not use it up.

        Or `resume`, three hours into a hook, would delete all of a PDB's pods at once, with 5 s of grace.
        """
        is_overtime = self.intent and self.now >= self.intent.terms.turns_from
        return bool(is_overtime and self.mark and is_overdue(self.mark, self.now - INTERRUPTION))

    @property
    def has_begun_draining(self) -> bool:
        return bool(self.earlier_progress and self.earlier_progress.drain_start)

    @property
    def is_voluntary(self) -> bool:
        return bool(self.intent and self.intent.budgeted)

    @property
    def is_doomed(self) -> bool:
        """A live warning, a hook or a confirmed death. Then nothing waits for a write to the Node."""
        return bool(self.intent and (self.level or self.intent.deletes_claims)) and not self.is_voluntary

    @property
    def retries_in_follow_up(self) -> bool:
        """Whether a write that fails is left to the next pass, where otherwise its message would fail."""
        is_listed = self.observed.instance is not NoInstance.ABSENT
        # Redelivered, the message would not know that its hook has ended, and would report that again.
        has_ended_a_hook = bool(self.observed.ended_hooks)
        is_pressing = self.is_urgent or has_ended_a_hook or (self.is_draining and is_listed)
        return self.is_doomed and is_pressing and not self.is_off and not self.awaits_proof

    @property
    def awaits_proof(self) -> bool:
        """Only an old event of a hook speaks for a drain, so a heartbeat must first show that it waits."""
        live = [reason for reason in self.reasons if reason.is_live(self.now)]
        return bool(live) and all(
            reason.hook
            and not self.is_recorded(reason)
            and self.now - reason.time >= TRUSTED_WITHOUT_HEARTBEAT
            for reason in live
        )

    @property
    def doomed_claims(self) -> list[NodeClaim]:
        wanted = self.intent and self.intent.deletes_claims
        return [claim for claim in self.observed.claims if wanted and not claim.deletion]

    @property
    def is_off(self) -> bool:
        return self.evidence.taken_over or any(reason.kind in OFF for reason in self.reasons)

    @property
    def is_urgent(self) -> bool:
        return any(reason.is_live(self.now) for reason in self.reasons)

    @property
    def is_draining(self) -> bool:
        """Whether pods are on their way out, by our hand or Karpenter's."""
        return bool(self.intent and self.intent.empties_node and not self.is_off)

    def is_recorded(self, reason: Notice) -> bool:
        return bool(self.mark and reason in self.mark.reasons)


def assess(work: Work, observed: Observed, policy: Policy, now: datetime) -> PlanContext:
    work = as_recorded(work, observed.node)
    mark = mark_in_force(work, observed.node)
    if left_alone(observed, policy):
        evidence = Evidence((), None, "")
    else:
        evidence = weigh(notices_brought(work, mark, now), mark, observed, policy, now)
    intents = _intents(evidence, mark, observed, policy, now)
    due = [intent for intent in intents if not intent.start or intent.start <= now]
    admission = admit(work.instance_id, due, observed, policy, now)
    mode = run_mode(policy.mode, paused=observed.lease.paused)
    return PlanContext(
        work, observed, policy, now, mode, mark, evidence, intents, admission, merge(admission.intents)
    )


def mark_in_force(work: Work, node: Node | None) -> Mark | None:
    """The Node's own mark is the record. A follow-up's copy adds what was not written."""
    if not node or node.mark_is_unreadable:
        return work.carried()
    own = node.mark
    carried = work.carried(own.requeue_owner if own else None)
    if carried and work.is_unrecorded:
        # Voluntary work waits for its mark, so the Node's own list of voluntary reasons is the true one.
        # Taking them from the copy could bring back one that has been called off since.
        unwritten = (reason for reason in carried.reasons if not reason.kind.row.is_voluntary)
        return carried.model_copy(
            update={"reasons": tuple(dict.fromkeys((*(own.reasons if own else ()), *unwritten)))}
        )
    if own and carried and work.owns_requeue(own) and _is_same_drain(own.progress, carried.progress):
        return own.model_copy(update={"progress": carried.progress})
    return own


def notices_brought(work: Work, mark: Mark | None, now: datetime) -> tuple[Notice, ...]:
    """A live notice that a follow-up carries counts even where the Node has no record of it."""
    recorded = {reason.subject for reason in mark.reasons} if mark else set()
    carried = (
        one for one in work.live_notices(now) if one.subject not in recorded and one not in work.notices
    )
    return (*work.notices, *carried)


def _is_same_drain(written: Progress | None, carried: Progress | None) -> bool:
    return bool(
        written
        and carried
        and (written.drain_start, written.finished) == (carried.drain_start, carried.finished)
    )


def _intents(
    evidence: Evidence, mark: Mark | None, observed: Observed, policy: Policy, now: datetime
) -> tuple[Intent, ...]:
    if evidence.taken_over:
        return tuple(map(Intent, evidence.reasons))
    intents = intents_for(evidence.reasons, observed, policy)
    if evidence.takeover.kubelet is Kubelet.UNPROVEN:
        kept = min(level_of(mark.added if mark else ()), Level.DRAIN)
        intents = tuple(Intent(reason, kept) for reason in evidence.reasons)
    if observed.node and observed.node.mark_is_unreadable:
        intents = tuple(_sparing_the_node(intent, now) for intent in intents)
    return intents


def _sparing_the_node(intent: Intent, now: datetime) -> Intent:
    """We could not undo what we cannot record, so only a live notice may touch such a Node."""
    if intent.reason.is_live(now):
        return intent
    return Intent(intent.reason, deletes_claims=intent.deletes_claims and not intent.budgeted)
