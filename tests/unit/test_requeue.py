"""However many messages name an instance, about one follow-up is in flight for it."""

import pytest

from nodetender.core.model.actions import Evict, Patch
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import NoInstance
from nodetender.core.model.requests import Request
from nodetender.core.model.result import Answer, Status
from tests.unit.builders import (
    DAY,
    HOUR,
    INSTANCE,
    MINUTE,
    NOON,
    SECOND,
    a_pod,
    maintenance,
    rebalance,
    state_change,
    warning,
)
from tests.unit.world import World


def blocked(owned=World, **more):
    return owned(pods=[a_pod("api")], guarded=["api"], **more)


def test_ten_duplicates_of_a_warning_leave_one_patch_and_one_follow_up():
    world = blocked()

    for _ in range(10):
        world.tell(warning())

    assert (len(world.done(Patch)), len(world.queue), world.reports) == (1, 1, ["started"])


def test_duplicates_and_sweeps_during_a_drain_add_no_pass():
    alone, pestered = blocked(), blocked()
    alone.tell(warning())
    alone.wait(70 * SECOND)

    for _ in range(10):
        pestered.tell(warning())
        pestered.sweep()
        pestered.wait(7 * SECOND)

    assert pestered.times_of(Evict) == alone.times_of(Evict)


def test_a_follow_up_that_is_delivered_twice_does_not_fork_the_chain():
    world = blocked()
    world.tell(warning())

    world.queue *= 2
    world.wait(40 * SECOND)

    assert len(world.queue) == 1


def test_a_message_that_crashed_before_sending_its_follow_up_sends_it_when_redelivered():
    world = World(pods=[a_pod("web")])
    look = Request.about(INSTANCE, notices=[warning()])
    world.deliver(look, "same")
    world.queue.clear()

    world.deliver(look, "same")
    world.wait(5 * SECOND)

    assert world.pod_names == set()


def test_the_sweep_replaces_a_lost_follow_up():
    world = World(pods=[a_pod("web")])
    world.tell(maintenance())
    world.queue.clear()

    world.wait(70 * SECOND, sweeping=True)

    assert world.pod_names == set()


@pytest.mark.parametrize(
    ("start", "most_per_hour"), [(World.scale_in, 125), (lambda world: world.tell(maintenance()), 18)]
)
def test_waiting_for_a_held_pod_hardly_writes(start, most_per_hour):
    world = blocked(hook_timeout="2h")

    start(world)
    world.wait(HOUR, sweeping=True)

    assert len(world.done(Patch)) <= most_per_hour
    assert len(world.done(Evict)) >= 120


def test_a_warning_does_not_wait_for_a_follow_up_in_the_changes_queue():
    world = blocked()
    assert not world.tell(maintenance()).requeue.urgent

    assert world.tell(warning()).requeue.urgent


def test_a_follow_up_uses_the_warnings_queue_only_within_two_minutes_of_being_due():
    world = World()
    world.tell(Notice(kind="reservation", time=NOON, deadline=NOON + 8 * MINUTE))
    world.wait(4 * SECOND)
    world.now += SECOND

    follow_up = world.deliver(world.queue.pop()[2]).requeue

    assert (follow_up.at, follow_up.urgent) == (NOON + 8 * MINUTE - 35 * SECOND, False)


def test_a_wait_of_over_fifteen_minutes_is_recorded_and_left_to_the_sweep():
    world = World()

    decision = world.tell(maintenance("reboot", NOON + DAY))

    assert decision.requeue is None
    assert decision.why.endswith("waiting until 2030-01-16 11:00:00 UTC")
    assert world.node.mark.requeue_at == NOON + DAY - HOUR


def test_a_drained_node_that_waits_for_its_retirement_costs_nothing():
    world = World(pods=[a_pod("web")])
    world.tell(maintenance())
    world.wait(MINUTE)

    assert (world.queue, world.sweep()) == ([], [])


def test_the_passes_at_a_drain_end_when_ec2_forgets_the_instance():
    world = blocked(delete_at_deadline=False)
    world.tell(warning())

    world.instance = NoInstance.ABSENT
    world.wait(8 * MINUTE)

    assert world.queue == []


@pytest.mark.parametrize("owned", [World, World.of_karpenter])
@pytest.mark.parametrize("seconds", range(300, 330, 6))
def test_a_node_that_dies_and_vanishes_during_a_slow_drain_has_one_outcome(owned, seconds):
    world = blocked(owned, rebalance="drain")
    world.tell(rebalance())
    world.wait(seconds * SECOND)

    world.becomes("terminated")
    world.tell(state_change("terminated", world.now))
    world.wait(3 * SECOND)
    world.node = None
    world.wait(MINUTE)

    assert world.reports in (["started", "fenced"], ["started", "gone"])


def test_late_notices_for_a_dead_instance_do_not_replace_its_follow_up():
    world = World()
    for state in ("shutting-down", "terminated"):
        world.becomes(state)
        world.tell(state_change(state))

    world.scale_in()
    world.tell(warning())
    assert sum(bool(request.mark) for *_, request in world.queue) == 1

    world.wait(MINUTE)
    assert (world.reports, world.node) == (["started", "fenced"], None)


def test_patches_that_land_after_their_follow_up_was_sent_neither_repeat_nor_fork_the_chain():
    def slow(write):
        if isinstance(write, Patch):
            world.take_effect(write)
            patches.append(write)
            return Answer(Status.FAILED, "no answer yet")
        return None

    world, patches = blocked(), []
    world.trouble = slow

    world.scale_in()
    world.queue *= 2
    world.wait(10 * MINUTE)

    assert len(world.queue) == 1
    assert len(patches) <= 25
