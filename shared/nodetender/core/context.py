"""What one pass has settled before any step compares an object: the reasons, and the intent."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from nodetender.core.evidence import Evidence, weigh
from nodetender.core.model.intent import Intent, Level, merge
from nodetender.core.model.kinds import OFF
from nodetender.core.model.mark import Mark, Progress
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Node, NodeClaim
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Work
from nodetender.core.phase import Phase, phase_of
from nodetender.core.rules import intents_for
from nodetender.core.steps.slots import Admission, admit


@dataclass(frozen=True)
class PlanContext:
    work: Work
    observed: Observed
    policy: Policy
    now: datetime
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
        return self.mark.progress if self.mark else None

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
    mark = mark_in_force(work, observed.node)
    evidence = weigh(work.notices, mark.reasons if mark else (), observed, policy, now)
    if evidence.taken_over:
        intents = tuple(map(Intent, evidence.reasons))
    else:
        intents = intents_for(evidence.reasons, observed, policy)
    if observed.node and observed.node.mark_is_unreadable:
        intents = tuple(_sparing_the_node(intent, now) for intent in intents)
    due = [intent for intent in intents if not intent.start or intent.start <= now]
    admission = admit(work.instance_id, due, observed, policy, now)
    intent = merge(admission.intents)
    return PlanContext(work, observed, policy, now, mark, evidence, intents, admission, intent)


def mark_in_force(work: Work, node: Node | None) -> Mark | None:
    """The Node's own mark is the record. A follow-up's copy counts only where that cannot be had."""
    return node.mark if node and not node.mark_is_unreadable else work.carried()


def _sparing_the_node(intent: Intent, now: datetime) -> Intent:
    """We could not undo what we cannot record, so only a live notice may touch such a Node."""
    if intent.reason.is_live(now):
        return intent
    return Intent(intent.reason, deletes_claims=intent.deletes_claims and not intent.budgeted)
