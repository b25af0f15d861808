"""What one notice would do to a Node and its pods, by the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum

from nodetender.core.model.actions import DeletePod, Evict, Finished
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import PAUSED_ANNOTATION
from nodetender.core.model.observed import Observed
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.model.policy import Mode, Policy
from nodetender.core.model.requests import POLL, Request
from nodetender.core.simulate import Pass, Simulator

MOST_PASSES = 1000  # a PDB can hold a voluntary drain for ever
LAST_STRETCH = timedelta(minutes=1)  # of a hook's time, in which its pods are deleted


class How(StrEnum):
    EVICTED = "evicted"
    DELETED = "deleted"
    BLOCKED = "blocked"
    STAYS = "stays"


@dataclass(frozen=True)
class Fate:
    pod: str
    fate: How
    why: str  # its last verdict's words
    blocked_by: str | None = None
    after_seconds: int | None = None  # when it is told to stop
    grace_seconds: int | None = None  # that it is given


@dataclass(frozen=True)
class Forecast:
    passes: list[Pass]
    fates: list[Fate]


def forecast(
    instance_id: str,
    notice: Notice,
    observed: Observed,
    pdbs: Sequence[PodDisruptionBudget],
    policy: Policy,
    now: datetime,
) -> Forecast:
    """As if the cluster were neither paused nor a dry run."""
    pods = observed.pods or ()
    world = Simulator(
        instance_id,
        now,
        policy.model_copy(update={"mode": Mode.ACT}) if policy.mode is Mode.DRY_RUN else policy,
        observed.instance,
        observed.node,
        list(observed.claims),
        {pod.key: pod for pod in pods},
        list(pdbs),
        observed.lease.setting(PAUSED_ANNOTATION, None),
        observed.node_count,
        waiting_hooks={notice.hook} if notice.hook else set(),
    )
    world.deliver(Request.about(instance_id, notices=(notice,)))
    while world.node and (last := world.passes[-1]).result.next_pass and len(world.passes) < MOST_PASSES:
        finished = any(one.applied.done(Finished) for one in world.passes[-3:])
        # What comes long after the outcome depends on what becomes of the instance.
        if finished and last.result.next_pass > world.now + POLL:
            break
        _come_back(world, last, notice)
    return Forecast(world.passes, [_fate(pod, world.passes) for pod in pods])


def _come_back(world: Simulator, last: Pass, notice: Notice) -> None:
    if not world.queue:  # the sweep would
        request = Request.about(world.instance_id, swept=True)
        world.queue.append((last.result.next_pass or world.now, request))
    refused, policy = last.applied.refused, world.policy
    if notice.hook and not last.applied.done(Evict) and (refused or not world.pods):
        waits = policy.hook_timeout if refused else min(policy.hook_timeout, policy.load_balancer_wait)
        world.pass_time(notice.time + waits - LAST_STRETCH)
    world.deliver_next()


def _fate(pod: Pod, passes: Sequence[Pass]) -> Fate:
    fate = Fate(pod.key, How.STAYS, "no pod is asked to leave")
    for one in passes:
        fate = replace(fate, why=one.result.verdicts.get(pod.key, fate.why))
        if refusal := one.applied.refused.get(pod.key):
            fate = replace(fate, fate=How.BLOCKED, blocked_by=refusal)
        after = int((one.time - passes[0].time).total_seconds())
        for write in one.applied.done_to(pod):
            if isinstance(write, Evict):
                return replace(fate, fate=How.EVICTED, after_seconds=after, grace_seconds=pod.grace_seconds)
            if isinstance(write, DeletePod):
                return replace(fate, fate=How.DELETED, after_seconds=after, grace_seconds=write.grace_seconds)
    return fate
