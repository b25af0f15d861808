"""A launch hook gets CONTINUE when the instance's Node is Ready, and nothing otherwise."""

import pytest

from nodetender.core.model.actions import CompleteLaunch, Write
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook, Notice
from nodetender.core.model.objects import PAUSED_ANNOTATION, Lease
from tests.unit.builders import HOUR, MINUTE, NOON, SECOND, a_node
from tests.unit.world import World

LAUNCH = Hook(group="workers", name="nodetender-launch", token="token-2")


def launch(world, hook=LAUNCH):
    world.waiting_hooks.add(hook)
    world.tell(Notice(kind=Kind.LAUNCH, time=world.now, launch_hook=hook))
    return world


def test_the_hook_waits_for_a_node_and_then_for_it_to_be_ready():
    world = launch(World(None))
    world.wait(MINUTE)
    world.node = a_node(silent_since=world.now)
    world.wait(MINUTE)
    assert not world.history

    world.node_turns(ready=True)
    world.wait(15 * SECOND)

    assert [type(write) for write in world.done(Write)] == [CompleteLaunch]
    assert not world.waiting_hooks
    assert not world.queue


def test_a_node_that_never_joins_is_left_to_the_hooks_own_timeout():
    world = launch(World(None))

    world.wait(HOUR)

    assert not world.history
    assert not world.queue


def test_an_instance_bound_for_a_warm_pool_is_let_through():
    assert not launch(World(None), LAUNCH.model_copy(update={"to_warm_pool": True})).waiting_hooks


def test_a_copy_of_the_event_ends_quietly():
    world = launch(World())

    world.tell(Notice(kind=Kind.LAUNCH, time=NOON, launch_hook=LAUNCH))

    assert len(world.done(Write)) == 1
    assert not world.queue


def test_a_pause_does_not_leave_a_healthy_instance_to_the_timeout():
    world = World(None)
    world.lease = Lease(annotations={PAUSED_ANNOTATION: "true"})
    launch(world).node = a_node()

    world.wait(MINUTE)

    assert not world.waiting_hooks


@pytest.mark.parametrize("mode", ["dry-run", "ignore"])
def test_it_is_not_answered_where_we_do_not_act(mode):
    assert launch(World(mode=mode)).waiting_hooks == {LAUNCH}


def test_a_node_that_opts_out_is_not_left_to_the_timeout():
    world = launch(World(a_node(silent_since=NOON, annotations={"nodetender.io/ignore": "true"})))
    assert world.waiting_hooks

    world.node_turns(ready=True)
    world.wait(15 * SECOND)

    assert [type(write) for write in world.done(Write)] == [CompleteLaunch]
