"""A drain with no deadline that is stuck tells somebody, once, and again when that has ended."""

from dataclasses import replace

import pytest

from nodetender.core.model.actions import Blocked
from tests.unit.builders import (
    DAY,
    HOUR,
    MINUTE,
    NOON,
    a_deployment,
    a_pdb,
    a_pod,
    maintenance,
    state_change,
    warning,
)
from tests.unit.world import World


def held(**more):
    return World(pods=[a_pod("db"), a_pod("web")], guarded=["db"], **more)


def told(world):
    return [(one.has_ended, one.pods) for one in world.done(Blocked)]


def test_a_pod_that_is_held_for_15_minutes_is_named_with_its_pdb_once():
    world = held()

    world.tell(maintenance())
    world.wait(6 * HOUR, sweeping=True)

    [at] = world.times_of(Blocked)
    assert 15 * 60 <= at < 16 * 60
    assert told(world) == [(False, {"shop/db": "PodDisruptionBudget guard"})]
    assert world.events.count("DrainBlocked") == 1
    assert world.node.mark.progress.stuck


@pytest.mark.parametrize(("due", "within_seconds"), [(NOON + HOUR, 10), (NOON + 65 * MINUTE, 5.5 * 60)])
def test_within_the_lead_time_it_is_told_at_once(due, within_seconds):
    world = held()

    world.tell(maintenance(due=due))
    world.wait(10 * MINUTE)

    [at] = world.times_of(Blocked)
    assert within_seconds - 30 <= at <= within_seconds


def goes_down(state):
    def happen(world):
        world.becomes(state)
        world.tell(state_change(state, world.now))

    return happen


@pytest.mark.parametrize(
    "ending",
    [
        lambda world: world.guarded.clear(),
        lambda world: world.tell(maintenance(at=world.now, over=True)),
        lambda world: world.tell(warning(at=world.now)),
        lambda world: setattr(world, "node", None),
        goes_down("stopped"),
        goes_down("terminated"),
    ],
)
def test_it_clears_once_however_it_ends(ending):
    world = held()
    world.tell(maintenance())
    world.wait(20 * MINUTE)

    ending(world)
    world.wait(3 * MINUTE, sweeping=True)

    assert [has_ended for has_ended, _ in told(world)] == [False, True]
    assert not (world.node and world.node.mark and world.node.mark.progress.stuck)


def test_a_shorter_wait_and_a_wait_under_a_hook_are_not_told():
    brief, hooked = held(), held()
    brief.tell(maintenance())
    hooked.scale_in()

    brief.wait(14 * MINUTE)
    brief.guarded.clear()
    for world in (brief, hooked):
        world.wait(HOUR / 2)
        assert not told(world)


@pytest.mark.parametrize("owned", [World, World.of_karpenter])
def test_work_that_is_left_to_finish_is_not_blocked(owned):
    world = owned(pods=[a_pod("training", owner="Job")])

    world.tell(maintenance(due=NOON + DAY))
    world.wait(2 * HOUR)

    assert world.pod_names == {"training"}
    assert not told(world)


def test_a_pod_that_gets_no_replacement_is_told_of_once_through_all_its_tries():
    world = World(**a_deployment("web"), pdbs=[a_pdb("web")])
    world.pods.starts_in = 30 * DAY

    world.tell(maintenance())
    world.wait(2 * HOUR)

    [(_, pods)] = told(world)
    assert "PodDisruptionBudget web" in pods["shop/web-0"]


def test_a_pod_that_karpenter_cannot_evict_is_named_with_its_pdb():
    world = World.of_karpenter(pods=[a_pod("db", labels={"app": "db"})], pdbs=[a_pdb("db")])

    world.tell(maintenance())
    world.wait(20 * MINUTE)

    assert "claim deleted" in world.shows
    assert told(world) == [(False, {"shop/db": "PodDisruptionBudget db"})]


def test_a_pod_whose_deployment_can_never_be_read_is_told_of():
    world = World(**a_deployment("web"))
    observe = world.observe
    world.observe = lambda *asked: replace(observe(*asked), workloads={})

    world.tell(maintenance())
    world.wait(20 * MINUTE, sweeping=True)

    assert told(world) == [(False, {"shop/web-0": "its Deployment could not be read"})]
