"""Auto Scaling's terminate hooks."""

from itertools import pairwise

import pytest

from nodetender.core.model.actions import Complete, DeletePod, Evict, Finished, Heartbeat, PatchNode
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import PAUSED_ANNOTATION, Lease
from nodetender.core.model.result import Answer, Status
from tests.unit.builders import (
    HOOK,
    HOUR,
    MINUTE,
    NOON,
    SECOND,
    a_node,
    a_pdb,
    a_pod,
    hook,
    state_change,
    warning,
)
from tests.unit.world import World

TO_WARM_POOL = HOOK.model_copy(update={"to_warm_pool": True})


def test_a_hook_continues_only_once_the_last_pod_is_gone():
    world = World(pods=[a_pod("slow", grace=60)])
    world.stops_in["slow"] = 45 * SECOND

    world.scale_in()
    world.wait(2 * MINUTE)

    (continued,) = world.times_of(Complete)
    assert 46 <= continued <= 51
    assert world.node.cordoned


def test_heartbeats_never_lapse_while_a_pod_takes_forty_minutes():
    world = World(pods=[a_pod("slow", grace=3000)])
    world.stops_in["slow"] = 40 * MINUTE

    world.scale_in()
    world.wait(41 * MINUTE)

    assert max(later - earlier for earlier, later in pairwise(world.times_of(Heartbeat | Complete))) < 15
    assert world.times_of(Complete)[0] > 2400


@pytest.mark.parametrize(("timeout", "interval"), [(30, 10), (300, 100), (7200, 120)])
def test_heartbeats_follow_the_hooks_own_timeout(timeout, interval):
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.heartbeat_timeouts = {HOOK.name: timeout * SECOND}

    world.scale_in()
    world.wait(20 * MINUTE)

    gaps = [later - earlier for earlier, later in pairwise(world.times_of(Heartbeat))]
    assert interval <= min(gaps) <= max(gaps) <= interval + 5


def test_a_held_pod_is_deleted_before_aws_ends_the_hook_after_a_hundred_timeouts():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.heartbeat_timeouts = {HOOK.name: 30 * SECOND}

    world.scale_in()
    world.wait(HOUR)

    assert 2900 < world.times_of(DeletePod)[0] <= 3000 - 35
    assert world.times_of(Complete)[0] < 3000


def test_a_blocked_pod_holds_a_hook_until_its_timeout_and_is_named():
    world = World(pods=map(a_pod, "abcdef"), guarded=["f"], hook_timeout="5m")
    world.scale_in()
    world.wait(5 * SECOND)
    assert world.pod_names == {"f"}

    world.wait(6 * MINUTE)

    (outcome,) = world.done(Finished)
    assert (outcome.evicted, list(outcome.blocked), outcome.deleted) == (5, ["shop/f"], ("shop/f",))
    assert world.times_of(DeletePod) == [300]
    assert 300 < world.times_of(Complete)[0] <= 305


def test_a_hook_continues_at_its_timeout_when_blocked_pods_may_not_be_deleted():
    world = World(pods=[a_pod("api")], guarded=["api"], hook_timeout="5m", delete_at_deadline=False)

    world.scale_in()
    world.wait(6 * MINUTE)

    assert 300 <= world.times_of(Complete)[0] <= 305
    assert (world.reports, world.pod_names) == (["started", "timed-out"], {"api"})


def test_a_hook_heard_of_after_its_timeout_still_gives_pods_their_grace():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.waiting_hooks.add(HOOK)
    world.stops_in["api"] = 20 * SECOND

    world.tell(hook(NOON - 2 * HOUR))
    world.wait(MINUTE)

    assert world.times_of(Complete)[0] >= world.times_of(DeletePod)[0] + 20


def test_a_hook_waits_for_load_balancers_after_the_exclusion():
    world = World(load_balancer_wait="90s")

    world.scale_in()
    world.wait(SECOND)
    assert "excluded" in world.shows

    world.wait(2 * MINUTE)
    assert 90 <= world.times_of(Complete)[0] <= 95


def test_a_hook_on_an_instance_that_never_joined_continues_at_once():
    world = World(None)

    world.scale_in()

    assert (world.times_of(Complete), world.queue) == ([0], [])


def test_a_hook_continues_at_once_when_the_instance_is_already_off():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.scale_in()

    world.becomes("terminated")
    world.tell(state_change("terminated"))

    assert world.times_of(Complete) == [0]


def test_an_old_copy_of_a_hook_that_no_longer_waits_touches_nothing():
    world = World()

    world.tell(hook())

    assert (world.history, world.queue) == ([], [])


def test_a_warning_is_not_held_up_by_a_hooks_first_heartbeat():
    world = World()
    world.waiting_hooks.add(HOOK)

    writes = world.tell(hook(), warning()).writes

    assert [type(write) for write in writes] == [PatchNode, Heartbeat]


def test_a_hook_that_somebody_else_ends_stops_the_drain():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.scale_in()
    world.wait(10 * SECOND)

    world.waiting_hooks.clear()
    world.wait(MINUTE)

    assert max(world.times_of(Evict)) <= 15
    assert (world.queue, world.node.cordoned) == ([], True)


def test_an_instance_that_outlives_its_hook_is_undone():
    world = World(hook_timeout="10m")
    world.scale_in()

    world.wait(16 * MINUTE, sweeping=True)

    assert world.node == a_node()


def held_brokers(count, stop_in):
    pods = [a_pod(f"broker-{n}", owner="StatefulSet", grace=300, labels={"app": "b"}) for n in range(count)]
    world = World(pods=pods, pdbs=[a_pdb("b")], hook_timeout="10m")
    world.stops_in |= {pod.name: stop_in for pod in pods}
    return world


def test_a_hook_that_went_into_overtime_keeps_its_cordon_for_five_minutes_after_it_ends():
    world = held_brokers(2, 200 * SECOND)
    world.scale_in()

    world.wait(21 * MINUTE, sweeping=True)
    assert (world.waiting_hooks, world.node.cordoned) == (set(), True)

    world.wait(3 * MINUTE, sweeping=True)
    assert world.node == a_node()


@pytest.mark.parametrize("sweeps_first", [False, True])
def test_a_long_pause_does_not_use_up_the_time_in_which_held_pods_stop_in_turn(sweeps_first):
    world = held_brokers(3, 200 * SECOND)
    world.scale_in()
    world.wait(10 * SECOND)
    world.lease = Lease(annotations={PAUSED_ANNOTATION: "now"})
    world.wait(80 * MINUTE)

    world.lease = Lease()
    if sweeps_first:
        world.sweep()
    world.wait(15 * MINUTE)

    first, second, third = world.times_of(DeletePod)
    assert min(second - first, third - second) >= 200
    assert ({one.grace_seconds for one in world.done(DeletePod)}, world.waiting_hooks) == ({300}, set())


def test_a_hook_that_ends_while_no_node_can_be_written_has_one_outcome():
    world = World(pods=[a_pod("db")], guarded=["db"], hook_timeout="10m")
    world.scale_in()
    world.wait(5 * SECOND)
    world.trouble = lambda write: Answer(Status.FAILED, "webhook") if isinstance(write, PatchNode) else None

    world.wait(13 * MINUTE)

    assert (world.reports, len(world.queue)) == (["started", "drained"], 1)


def test_an_instance_waits_cordoned_in_a_warm_pool_until_it_is_in_service_again():
    world = World(pods=[a_pod("web")])
    world.scale_in(TO_WARM_POOL)
    world.wait(2 * HOUR, sweeping=True)
    assert world.done(Complete)
    assert world.node.cordoned

    world.tell(Notice(kind="in-service", time=world.now))

    assert world.node == a_node()


def test_a_late_event_of_an_earlier_launch_does_not_undo_a_hook():
    world = World()
    world.scale_in(TO_WARM_POOL)
    world.wait(MINUTE)

    world.tell(Notice(kind="in-service", time=NOON - HOUR))

    assert world.node.cordoned


def test_a_paused_hook_gets_no_more_heartbeats_than_any_other():
    world = World()
    world.lease, world.heartbeat_timeouts = (
        Lease(annotations={PAUSED_ANNOTATION: "now"}),
        {HOOK.name: 5 * MINUTE},
    )

    world.scale_in()
    world.wait(10 * MINUTE)

    assert len(world.done(Heartbeat)) == 7


def test_a_hook_that_the_sweep_found_ends_in_time_while_no_node_can_be_written():
    world = World(pods=[a_pod("api")], guarded=["api"], hook_timeout="5m")
    world.trouble = lambda write: Answer(Status.FAILED, "webhook") if isinstance(write, PatchNode) else None
    world.waiting_hooks.add(HOOK)

    world.sweep()
    world.wait(6 * MINUTE)

    assert (world.pod_names, world.waiting_hooks) == (set(), set())
