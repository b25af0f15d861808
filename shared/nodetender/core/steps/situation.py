"""What a pod's verdict goes by, and the times that follow from it."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodetender.core.model.intent import NEVER, Intent, Terms
from nodetender.core.model.mark import Progress
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.policy import Policy
from nodetender.core.model.workloads import Workload, replica_set_key

MARGIN = timedelta(seconds=5)  # for a delete to reach the kubelet
RETRYING = timedelta(seconds=15)  # into a drain, for a call that replacing first needs and that fails
DELETE_AT_DEADLINE = "nodetender.io/delete-at-deadline"


@dataclass(frozen=True)
class Situation:
    intent: Intent
    observed: Observed
    policy: Policy
    progress: Progress
    now: datetime
    began: datetime
    evicts_from: datetime
    is_cordoned: bool
    acts: bool  # the cluster is neither paused nor a dry run
    # These follow from the other pods' verdicts, so a first round of verdicts goes without them.
    ordinary_pods_remain: bool = False
    miscounting_pdbs: frozenset[str] = frozenset()
    whose_turn: frozenset[str] = frozenset()

    @property
    def terms(self) -> Terms:
        return self.intent.terms

    @property
    def retries_until(self) -> datetime:
        """From then on, a pod goes without its replacement if its cordon, read or release still fails."""
        return max(self.began + RETRYING, self.terms.evicts_unreplaced_from)

    def workload(self, pod: Pod) -> Workload | None:
        """None if it could not be read."""
        return self.observed.workloads.get(replica_set_key(pod) or "")

    def awaits_workload_until(self, pod: Pod) -> datetime:
        """A read that is only slow, or queued behind a hundred others, has up to half a warning's notice."""
        if replica_set_key(pod) not in self.observed.unread_workloads:
            return self.retries_until
        return max(self.retries_until, min(self.stops_waiting(pod, self.began), self.terms.last_call_from))

    def pdbs(self, pod: Pod) -> list[PodDisruptionBudget]:
        return [pdb for pdb in self.observed.pdbs or () if pdb.covers(pod)]

    def holding_pdb(self, pod: Pod) -> str | None:
        """In the words of a refusal."""
        return next((f"PodDisruptionBudget {pdb.name}" for pdb in self.pdbs(pod) if not pdb.allowed), None)

    def was_refused(self, pod: Pod) -> bool:
        return pod.key in self.progress.blocked

    def is_held_by_a_pdb(self, pod: Pod) -> bool:
        # On Karpenter's nodes we do not evict, so we learn of no refusal.
        return any(
            self.was_refused(pod) or (self.intent.deletes_claims and not pdb.allowed)
            for pdb in self.pdbs(pod)
        )

    def may_delete(self, pod: Pod) -> bool:
        return may_delete(pod, self.policy)

    def last_call(self, pod: Pod) -> datetime:
        """From then on, nothing holds the pod back. NEVER without a deadline."""
        return max(_in_time_for(self.terms.deadline, pod), self.terms.last_call_from)

    def grace_seconds(self, pod: Pod) -> int:
        """All the time that is left, up to what it asks for. Zero would be a forced delete."""
        left = max(self.terms.deadline - MARGIN - self.now, MARGIN)
        return max(1, min(pod.grace_seconds, math.ceil(left.total_seconds())))

    def stops_waiting(self, pod: Pod, since: datetime) -> datetime:
        """When a released pod that has waited since then is evicted without its replacement."""
        terms = self.terms
        is_early = since < terms.evicts_unreplaced_from
        patience = terms.evicts_unreplaced_from if is_early else since + terms.replacement_wait
        # One that asked not to be disrupted is released only at `hook_timeout`, and waits past it.
        hook_timeout = terms.turns_from if since < terms.turns_from else NEVER
        return min(patience, hook_timeout, _in_time_for(terms.goes_down, pod))


def may_delete(pod: Pod, policy: Policy) -> bool:
    return policy.delete_at_deadline and pod.says(DELETE_AT_DEADLINE) != "false"


def _in_time_for(end: datetime, pod: Pod) -> datetime:
    # Kubernetes takes any number of seconds, even one that no date can hold.
    grace = timedelta(seconds=min(max(pod.grace_seconds, 1), 10**8))
    return end if end == NEVER else end - grace - MARGIN
