"""What one notice would do to a Node and its pods, by the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from nodetender.core.context import INTERRUPTION
from nodetender.core.model.actions import DeletePod, Evict, Finished, PodWrite, Release
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import PAUSED_ANNOTATION, KubeletLease
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import POLL, Request
from nodetender.core.model.values import earliest
from nodetender.core.simulate import Pass, Simulator
from nodetender.core.simulated_pods import SimulatedPods

MOST_PASSES = 1000


class How(StrEnum):
    EVICTED = "evicted"
    DELETED = "deleted"
    BLOCKED = "blocked"
    STAYS = "stays"
    STOPPING = "stopping"  # it had been told already


@dataclass(frozen=True)
class Fate:
    pod: str
    fate: How
    why: str  # its last verdict, which for a plain eviction says why it is not replaced first
    blocked_by: str | None = None
    replaced_first: bool = False
    after_seconds: int | None = None  # when it is told to stop
    grace_seconds: int | None = None  # that it is given


@dataclass(frozen=True)
class Forecast:
    passes: list[Pass]
    fates: list[Fate]


def forecast(
    instance_id: str, notices: Sequence[Notice], observed: Observed, policy: Policy, now: datetime
) -> Forecast:
    """As if the cluster were neither paused nor a dry run. With no notice, of what is under way."""
    pods = observed.pods or ()
    world = Simulator(
        instance_id,
        now,
        policy.model_copy(update={"mode": Mode.ACT}) if policy.mode is Mode.DRY_RUN else policy,
        replace(
            observed, lease=observed.lease.setting(PAUSED_ANNOTATION, None), kubelet_lease=KubeletLease()
        ),
        SimulatedPods(pods, observed.workloads, observed.pdbs or ()),
    )
    world.pods.let_stop(now)
    mark = observed.node.mark if observed.node else None
    world.waiting_hooks = {
        one.waiting_hook for one in (*notices, *(mark.reasons if mark else ())) if one.waiting_hook
    }
    world.deliver(Request.about(instance_id, notices=tuple(notices), mark=mark))
    while len(world.passes) < MOST_PASSES and (at := _next_time_that_matters(world)):
        # Where there is no follow-up, the sweep comes.
        request = world.queue.pop()[2] if world.queue else Request.about(instance_id, swept=True)
        world.pass_time(at)
        world.deliver(request)
    return Forecast(world.passes, [_fate(pod, world.passes) for pod in pods])


def _next_time_that_matters(world: Simulator) -> datetime | None:
    *earlier, last = world.passes[-2:]
    result, applied = last.result, last.applied
    if not (world.truth.node and result.next_pass):
        return None
    has_news = applied.done(PodWrite) or not earlier or applied.refused != earlier[0].applied.refused
    at = result.next_pass if has_news else earliest(result.next_step, world.pods.next_change)
    if at and world.waiting_hooks:  # a longer gap would pass for a pause
        at = min(at, world.now + INTERRUPTION)
    # What comes long after the outcome depends on what becomes of the instance.
    is_over = not world.waiting_hooks and any(one.applied.done(Finished) for one in world.passes)
    return None if not at or (is_over and at > world.now + POLL) else max(at, result.next_pass)


def _fate(pod: Pod, passes: Sequence[Pass]) -> Fate:
    fate = Fate(pod.key, How.STOPPING if pod.deletion else How.STAYS, "stay: no pod is asked to leave")
    for one in passes:
        fate = replace(fate, why=one.result.verdicts.get(pod.key, fate.why))
        if refusal := one.applied.refused.get(pod.key):
            fate = replace(fate, fate=How.BLOCKED, blocked_by=refusal)
        after = int((one.time - passes[0].time).total_seconds())
        for write in (write for write in one.applied.done(PodWrite) if write.pod.key == pod.key):
            if isinstance(write, Release):
                fate = replace(fate, replaced_first=True)
            elif isinstance(write, Evict):
                return replace(fate, fate=How.EVICTED, after_seconds=after, grace_seconds=pod.grace_seconds)
            elif isinstance(write, DeletePod):
                return replace(fate, fate=How.DELETED, after_seconds=after, grace_seconds=write.grace_seconds)
    return fate
