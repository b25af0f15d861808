"""What the sweep finds, and how much it dares."""

import cProfile
import pstats

import pytest

from nodetender.core.model.actions import Complete
from nodetender.core.model.objects import PAUSED_ANNOTATION, SLOT_PREFIX, Lease
from nodetender.core.model.observed import Instance, NoInstance, Observed
from nodetender.core.model.policy import Policy
from nodetender.sweep.select import Suspect, findings, vouch_for_missing
from tests.unit.builders import (
    DAY,
    HOOK,
    LONG_AGO,
    MINUTE,
    NOON,
    REGION,
    a_node,
    a_pod,
    an_id,
    maintenance,
)
from tests.unit.world import World


def unlisted(count, **metadata):
    nodes = [a_node(an_id(n), silent_since=NOON - DAY, **metadata) for n in range(count)]
    return [
        Suspect(node.instance_id, Observed(NoInstance.ABSENT, node, home_region=REGION), Policy())
        for node in nodes
    ]


def retiring(number, due):
    instance = Instance(an_id(number), "running", LONG_AGO)
    node = a_node(instance.id)
    return Suspect(
        instance.id, Observed(instance, node, node_count=40, scheduled=(maintenance(due=due),)), Policy()
    )


def test_a_quiet_node_produces_no_message():
    assert World().sweep() == []


@pytest.mark.parametrize(("state", "shown"), [("stopped", "fenced"), ("terminated", "node deleted")])
def test_a_lost_state_change_is_made_up_for_once(state, shown):
    world = World()
    world.becomes(state)

    world.sweep()
    world.wait(MINUTE)

    assert shown in world.shows
    assert world.sweep() == []


def test_a_claim_with_no_node_and_a_stopped_instance_is_deleted():
    world = World.of_karpenter(None)
    world.becomes("stopped")

    world.sweep()

    assert world.shows == {"claim deleted"}


@pytest.mark.parametrize(("silent_for", "shows"), [(9 * DAY, {"node deleted"}), (MINUTE / 3, set())])
def test_a_node_that_ec2_does_not_list_goes_only_after_a_long_silence(silent_for, shows):
    world = World(a_node(silent_since=NOON - silent_for))
    world.instance = NoInstance.ABSENT

    world.wait(3 * MINUTE, sweeping=True)

    assert world.shows == shows


def test_a_hook_whose_event_was_lost_is_taken_up():
    world = World(pods=[a_pod("web")])
    world.waiting_hooks.add(HOOK)

    world.sweep()
    assert world.sweep() == []

    world.wait(MINUTE)
    assert (world.pod_names, len(world.done(Complete))) == (set(), 1)


def test_maintenance_that_only_ec2_lists_is_drained_and_its_cancellation_undone():
    world = World()
    world.scheduled = (maintenance(),)
    world.wait(2 * MINUTE, sweeping=True)
    assert world.node.cordoned

    world.scheduled = (maintenance(at=world.now, over=True),)
    world.sweep()

    assert (world.node, world.sweep()) == (a_node(), [])


def test_only_the_soonest_four_of_forty_retirements_go_ahead():
    suspects = [retiring(n, NOON + (50 - n) * DAY) for n in range(40)]

    found = list(findings("red", suspects, Lease(), NOON, missing=frozenset()))

    going = [one.request.instance_id for one in found if one.decision.rule != "wait"]
    assert going == [an_id(n) for n in (39, 38, 37, 36)]


def test_a_slot_whose_holder_is_gone_is_freed_and_passed_on():
    lease = Lease(annotations={SLOT_PREFIX + an_id(n): "taken" for n in range(1, 5)})
    suspects = [retiring(9, NOON + DAY), Suspect(an_id(1), Observed(NoInstance.ABSENT), Policy())]

    found = list(findings("red", suspects, lease, NOON, missing=frozenset()))

    assert [(one.request.instance_id, one.after_the_others) for one in found] == [
        (an_id(1), False),
        (an_id(9), True),
    ]


def test_a_paused_cluster_is_woken_only_to_undo():
    world = World()
    world.becomes("stopped")
    world.sweep()
    world.lease = Lease(annotations={PAUSED_ANNOTATION: "now"})
    assert not list(findings("red", [retiring(1, NOON + DAY)], world.lease, NOON, missing=frozenset()))

    world.becomes("running")
    world.sweep()

    assert world.node == a_node()


@pytest.mark.parametrize(
    ("count", "nodes", "ec2_lists_any", "taken"),
    [(3, 3, False, 3), (8, 20, True, 5), (30, 200, True, 20), (40, 40, False, 0)],
)
def test_unlisted_instances_are_taken_for_gone_only_within_the_cap(count, nodes, ec2_lists_any, taken):
    missing, held_back = vouch_for_missing(unlisted(count), nodes, lambda: ec2_lists_any, NOON)

    assert (len(missing), held_back) == (taken, count - taken)


def test_ignored_nodes_do_not_use_up_the_cap():
    suspects = unlisted(9, annotations={"nodetender.io/ignore": "true"})

    assert vouch_for_missing(suspects, 9, lambda: True, NOON) == (frozenset(), 0)


def test_maintenance_that_ec2_still_lists_just_after_a_restart_drains_nothing():
    def sweep_after(pause):
        world.wait(pause)
        world.scheduled = (maintenance(at=world.now),)
        world.sweep()
        return world.node.cordoned

    world = World()
    assert sweep_after(MINUTE)
    world.wait(MINUTE)
    world.becomes("stopped")
    world.becomes("running")

    assert [sweep_after(pause * MINUTE) for pause in (1, 1, 55, 5)] == [False, False, False, True]


def test_a_lost_hook_is_taken_up_when_the_instance_is_terminated_from_a_warm_pool():
    world = World()
    world.scale_in(HOOK.model_copy(update={"to_warm_pool": True}))
    world.wait(60 * MINUTE, sweeping=True)

    world.waiting_hooks.add(HOOK.model_copy(update={"token": "token-2"}))
    world.wait(2 * MINUTE, sweeping=True)

    assert (world.waiting_hooks, len(world.done(Complete))) == (set(), 2)


def test_planning_grows_no_faster_than_the_cluster_even_with_every_slot_taken():
    def calls_to_plan(count):
        suspects = [retiring(number, NOON + DAY) for number in range(count)]
        lease = Lease(annotations={SLOT_PREFIX + one.instance_id: "" for one in suspects[: count // 2]})
        with cProfile.Profile() as profile:
            assert len(list(findings("red", suspects, lease, NOON, missing=frozenset()))) == count
        return pstats.Stats(profile).total_calls

    assert calls_to_plan(400) < 4.4 * calls_to_plan(100)
