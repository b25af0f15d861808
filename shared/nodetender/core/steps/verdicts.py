"""Each pod gets one verdict, from the first of an ordered list of named filters that has one for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from nodetender.core.model.intent import NEVER, Evicts
from nodetender.core.model.pods import Pod
from nodetender.core.model.requests import LONGEST_PAUSE
from nodetender.core.model.workloads import DO_NOT_DISRUPT, HASH_LABEL, ReleaseRecord, is_released
from nodetender.core.steps import release
from nodetender.core.steps.situation import RETRYING, Situation

STUCK = timedelta(minutes=1)  # past its grace period, a terminating pod is not worth waiting for
LONGEST_RELEASE = timedelta(minutes=10)  # also how long a pod rests before it is released again
REPLACEMENT_APPEARS = timedelta(seconds=10)
CRITICAL_LEAD = timedelta(minutes=10)  # before maintenance, from when critical pods wait for no other
NO_REPLACEMENT = "no replacement became Ready"


class Do(StrEnum):
    STAY = "stay"  # the drain ends without it
    WAIT = "wait"
    REPLACE = "replace first"
    GIVE_BACK = "give back"
    EVICT = "evict"
    DELETE = "delete"  # if its eviction is refused


@dataclass(frozen=True)
class Verdict:
    do: Do
    why: str
    until: datetime = NEVER  # when time alone changes it
    release_again_at: datetime = NEVER  # for a pod that is given back
    evicts_first: bool = False  # it is given back only if its eviction is refused
    holds_claim: bool = False  # a voluntary delete of the NodeClaim waits, since Karpenter would not
    serves: bool = False  # it awaits its replacement, so its Node stays in the load balancers
    is_late: bool = False  # it came after the drain began
    is_given_up: bool = False  # a hook does not wait for it any more
    blocked_by: str | None = None

    def __str__(self) -> str:
        return f"{self.do}: {self.why}"


def verdict_on(pod: Pod, situation: Situation) -> Verdict:
    found = (one(pod, situation) for one in FILTERS)
    return next(filter(None, found), None) or Verdict(
        Do.EVICT, _why_not_replaced(pod, situation) or "no replacement can be had"
    )


def belongs_to_the_node(pod: Pod) -> str | None:
    """Why no drain concerns this pod, if so."""
    if pod.controller and pod.controller.kind == "DaemonSet":
        return "it is a DaemonSet's"
    if "kubernetes.io/config.mirror" in pod.annotations:
        return "it is a mirror pod"
    return "it has finished" if pod.has_finished else None


def _stays_anyway(pod: Pod, situation: Situation) -> Verdict | None:
    return Verdict(Do.STAY, why) if (why := belongs_to_the_node(pod)) else None


def _terminating(pod: Pod, situation: Situation) -> Verdict | None:
    if pod.deletion and situation.now > pod.deletion + STUCK:
        return Verdict(Do.STAY, "it is stuck terminating")
    return Verdict(Do.WAIT, "it is stopping") if pod.deletion else None


def _released(pod: Pod, situation: Situation) -> Verdict | None:
    """Before the filters below, to which it would look like a bare pod, or one that asks to stay."""
    if not is_released(pod):
        return None
    record, workload, now = ReleaseRecord.on(pod), situation.workload(pod), situation.now
    if record and workload and release.is_orphaned(record, workload):
        return Verdict(Do.DELETE if situation.may_delete(pod) else Do.EVICT, "its owner is gone")
    if not (record and situation.acts) or HASH_LABEL in pod.labels:
        return Verdict(Do.GIVE_BACK, "its release is called off", release_again_at=now, holds_claim=True)
    return _last_call(pod, situation) or _awaiting_replacement(pod, record, situation)


def _awaiting_replacement(pod: Pod, record: ReleaseRecord, situation: Situation) -> Verdict:
    workload, now = situation.workload(pod), situation.now
    # A pod that maintenance released gets the whole wait of a warning or hook that has taken over.
    since = max(record.time, situation.began)
    evict_at, ends = situation.stops_waiting(pod, since), since + LONGEST_RELEASE
    is_replaced = workload and release.is_replaced(pod, workload)
    if now >= ends:
        over = Verdict(Do.GIVE_BACK, NO_REPLACEMENT, release_again_at=now + LONGEST_RELEASE, holds_claim=True)
        if is_replaced or now >= evict_at:
            return replace(over, why="its release is over, unless it can be evicted now", evicts_first=True)
        return replace(over, blocked_by=NO_REPLACEMENT)
    held = _held_under_a_hook(pod, situation)
    if is_replaced:
        return held or Verdict(Do.EVICT, "its replacement is Ready", ends, holds_claim=True)
    # A controller that is merely slow, as in a storm, reports no failure, and waiting for it costs nothing.
    is_refused = workload and workload.replica_set and workload.replica_set.cannot_create_pods
    if (
        workload
        and is_refused
        and release.lacks_a_replacement(workload)
        and now >= record.time + REPLACEMENT_APPEARS
    ):
        return Verdict(Do.GIVE_BACK, "its ReplicaSet cannot create a replacement", holds_claim=True)
    if now >= evict_at:
        return held or Verdict(Do.EVICT, "it can wait no longer", ends, holds_claim=True)
    return Verdict(
        Do.WAIT, "its replacement is not Ready", min(evict_at, ends), holds_claim=True, serves=True
    )


def _asks_to_stay(pod: Pod, situation: Situation) -> Verdict | None:
    if pod.labels.get("cluster.x-k8s.io/drain", "").lower() == "skip":
        return Verdict(Do.STAY, "it is labelled cluster.x-k8s.io/drain: skip")
    if situation.intent.evicts is Evicts.REPLACEABLE and not pod.controller:
        return Verdict(Do.STAY, "nothing would replace it, and the instance will live on")
    return None


def _last_call(pod: Pod, situation: Situation) -> Verdict | None:
    # An instance can outlive its deadline by minutes, in which late arrivals would be chased in a loop.
    if situation.now < situation.last_call(pod) or (
        _is_late(pod, situation) and situation.now > situation.terms.deadline
    ):
        return None
    return Verdict(Do.DELETE if situation.may_delete(pod) else Do.EVICT, "the instance is about to die")


def _late_arrival(pod: Pod, situation: Situation) -> Verdict | None:
    """Its replacement could land here again, for ever. So it is told once, as late as can be."""
    late_cutoff, terms = situation.progress.late_cutoff, situation.terms
    if not _is_late(pod, situation) or (late_cutoff and pod.created <= late_cutoff):
        return None
    is_awaited = (
        terms.is_timed and not situation.is_cordoned and not late_cutoff and situation.now < terms.deadline
    )
    do = Do.WAIT if is_awaited else Do.STAY
    return Verdict(do, "it came after the drain began", situation.last_call(pod), is_late=True)


def _left_to_finish(pod: Pod, situation: Situation) -> Verdict | None:
    terms = situation.terms
    if _is_protected(pod):
        why, until = "it asks not to be disrupted", terms.protected_until
    elif not pod.controller or pod.controller.kind == "Job":
        why, until = "its work may finish", terms.jobs_until
    else:
        return None
    if not pod.controller:
        until = max(until, terms.bare_until)
    if situation.now >= until:
        return None
    stays = until == NEVER and not situation.intent.deletes_claims
    return Verdict(Do.STAY if stays else Do.WAIT, why, until, holds_claim=True)


def _held_under_a_hook(pod: Pod, situation: Situation) -> Verdict | None:
    if situation.now < situation.terms.turns_from or not situation.was_refused(pod):
        return None
    if not situation.may_delete(pod):
        return Verdict(Do.EVICT, "it is held, and may not be deleted", is_given_up=True)
    if pod.key in situation.whose_turn:
        return Verdict(Do.DELETE, "hook_timeout has passed")
    return Verdict(Do.EVICT, "it is held, and waits for its turn to be deleted")


def _replace_first(pod: Pod, situation: Situation) -> Verdict | None:
    now = situation.now
    if _why_not_replaced(pod, situation):
        return None
    # A warning is worth another try at once: what lacked room for ten minutes may have it now.
    is_warned = situation.intent.reason.kind.row.proves_itself
    if not is_warned and now < (again := situation.progress.release_again.get(pod.key, now)):
        until = min(again, situation.terms.evicts_unreplaced_from)
        return (
            Verdict(Do.WAIT, NO_REPLACEMENT, until, holds_claim=True, blocked_by=NO_REPLACEMENT)
            if now < until
            else None
        )
    if situation.workload(pod):
        return Verdict(Do.REPLACE, "a replacement can start first", holds_claim=True, serves=True)
    if now < situation.awaits_workload_until(pod):
        why = "its Deployment could not be read"
        blocked_by = why if situation.intent.budgeted and now >= situation.began + RETRYING else None
        return Verdict(Do.WAIT, why, holds_claim=True, serves=True, blocked_by=blocked_by)
    return None


def _left_to_its_rollout(pod: Pod, situation: Situation) -> Verdict | None:
    """It cannot be released now, but the rollout replaces it first too, and voluntary work has the time."""
    until = situation.terms.evicts_unreplaced_from
    if situation.now >= until or _why_not_replaced(pod, situation) != release.ROLLING_OUT:
        return None
    why = release.ROLLING_OUT
    return Verdict(Do.WAIT, why, until, holds_claim=True, serves=True, blocked_by=why)


def _left_to_karpenter(pod: Pod, situation: Situation) -> Verdict | None:
    node, intent = situation.observed.node, situation.intent
    if not intent.evicts or (intent.deletes_claims and node and node.is_disrupted_by_karpenter):
        return Verdict(Do.WAIT, "Karpenter drains the Node", blocked_by=_what_stops_karpenter(pod, situation))
    return None


def _behind_the_cordons(pod: Pod, situation: Situation) -> Verdict | None:
    if situation.now < situation.evicts_from:
        return Verdict(Do.WAIT, "a storm's other Nodes are cordoned first", situation.evicts_from)
    return None


def _goes_last(pod: Pod, situation: Situation) -> Verdict | None:
    # With a deadline, its last call ends the wait. Maintenance has none, and a PDB can hold another for good.
    terms = situation.terms
    until = NEVER if terms.is_timed or terms.goes_down == NEVER else terms.goes_down - CRITICAL_LEAD
    if pod.is_critical and situation.ordinary_pods_remain and situation.now < until:
        return Verdict(Do.WAIT, "critical pods go last", until)
    return None


def _under_a_miscounting_pdb(pod: Pod, situation: Situation) -> Verdict | None:
    """A PDB counts a released pod as healthy but not as expected, until its replacement exists."""
    if any(pdb.key in situation.miscounting_pdbs for pdb in situation.pdbs(pod)):
        return Verdict(Do.WAIT, "another pod of its PDB is being replaced")
    return None


FILTERS: tuple[Callable[[Pod, Situation], Verdict | None], ...] = (
    _stays_anyway,
    _terminating,
    _released,
    _asks_to_stay,
    _last_call,
    _late_arrival,
    _left_to_finish,
    _held_under_a_hook,
    _replace_first,
    _left_to_its_rollout,
    _left_to_karpenter,
    _behind_the_cordons,
    _goes_last,
    _under_a_miscounting_pdb,
)


def _why_not_replaced(pod: Pod, situation: Situation) -> str | None:
    if why := release.why_never_replaced(pod):
        return why
    if not situation.policy.replace_first:
        return "the policy's replace_first is off"
    if not situation.is_cordoned and situation.now >= situation.retries_until:
        return "with no cordon, a replacement could land beside it"
    if pod.key in situation.progress.not_replaceable:
        return "its release, or its replacement, was refused"
    is_held = situation.is_held_by_a_pdb(pod)
    has_time = is_held or situation.stops_waiting(pod, situation.now) > situation.now + REPLACEMENT_APPEARS
    if not (situation.terms.replacement_wait and has_time):
        return "its grace leaves no time for a replacement"
    workload = situation.workload(pod)
    return release.why_not_replaced(pod, workload, is_held=is_held) if workload else None


def _what_stops_karpenter(pod: Pod, situation: Situation) -> str | None:
    if not (situation.intent.budgeted and any(claim.deletion for claim in situation.observed.claims)):
        return None
    if pod.says(DO_NOT_DISRUPT) == "true":
        return f"its annotation {DO_NOT_DISRUPT}"
    return situation.holding_pdb(pod)


def _is_late(pod: Pod, situation: Situation) -> bool:
    if pod.tolerates_cordon or not situation.is_cordoned:
        return pod.created > situation.began
    return pod.is_pinned and bool(pod.controller) and pod.created > situation.began + LONGEST_PAUSE


def _is_protected(pod: Pod) -> bool:
    # Karpenter's annotation can also hold a duration.
    return (
        pod.says(DO_NOT_DISRUPT) not in ("", "false")
        or pod.says("cluster-autoscaler.kubernetes.io/safe-to-evict") == "false"
    )
