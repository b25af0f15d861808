"""Voluntary work waits for a slot in the cluster's Lease."""

import pytest

from nodetender.core.model.actions import PatchNode, WriteSlot
from nodetender.core.model.objects import SLOT_PREFIX, Lease
from nodetender.core.model.policy import Policy
from tests.unit.builders import (
    INSTANCE,
    MINUTE,
    NOON,
    a_pod,
    an_id,
    maintenance,
    rebalance,
    state_change,
    warning,
)
from tests.unit.world import World

FULL = Lease(annotations={SLOT_PREFIX + an_id(1): "taken"})


@pytest.mark.parametrize(
    ("budget", "nodes", "slots"),
    [("10%", 40, 4), ("10%", 49, 4), ("10%", 3, 1), ("100%", 7, 7), (3, 500, 3), ("100%", 5000, 999)],
)
def test_the_budget_is_a_share_or_a_number_and_at_least_one(budget, nodes, slots):
    assert Policy(budget=budget).slots(nodes) == slots


def test_a_slot_is_taken_before_acting():
    world = World()

    writes = world.tell(maintenance()).writes

    assert [type(write) for write in writes] == [WriteSlot, PatchNode]
    assert world.lease.slots == {INSTANCE}


@pytest.mark.parametrize("owned", [World, World.of_karpenter])
@pytest.mark.parametrize("notice", [maintenance(), rebalance()])
def test_voluntary_work_waits_for_a_slot_and_takes_one_within_a_sweep(owned, notice):
    world = owned(rebalance="drain")
    world.lease = FULL
    assert world.tell(notice).why.endswith("waiting for a budget slot")
    world.wait(5 * MINUTE, sweeping=True)
    assert world.shows == set()

    world.lease = Lease()
    world.sweep()

    assert world.shows & {"cordoned", "claim deleted"}


def test_the_budget_gives_way_when_the_maintenance_is_about_to_start():
    world = World()
    world.lease = FULL
    world.tell(maintenance(due=NOON + 20 * MINUTE))

    world.wait(5 * MINUTE)

    assert (world.node.cordoned, world.lease) == (True, FULL)  # thousands that give way must not fill it


def test_a_drain_whose_slot_went_with_the_lease_still_counts():
    world = World()
    world.draining = frozenset({an_id(1)})

    world.tell(maintenance())

    assert (world.shows, world.lease.slots) == (set(), set())


def test_a_cordon_to_rebalance_needs_a_slot_too():
    world = World(rebalance="cordon")
    world.lease = FULL

    world.tell(rebalance())

    assert world.shows == set()


def test_a_warning_needs_no_slot():
    world = World()
    world.lease = FULL

    world.tell(maintenance(), warning())

    assert (world.node.cordoned, world.lease) == (True, FULL)


def test_a_dead_instance_takes_no_slot_for_its_maintenance():
    world = World()
    world.becomes("terminated")

    world.tell(maintenance(), state_change("terminated"))
    world.wait(MINUTE)

    assert not world.done(WriteSlot)


def test_a_slot_is_held_until_the_node_is_gone():
    world = World(pods=[a_pod("web")])
    world.tell(maintenance())
    world.wait(5 * MINUTE, sweeping=True)
    assert world.lease.slots == {INSTANCE}

    world.becomes("terminated")
    world.tell(state_change("terminated", world.now))
    world.wait(MINUTE)

    assert (world.node, world.lease.slots) == (None, set())


def test_a_claim_that_is_still_going_keeps_its_slot_past_the_rebalance_hold():
    world = World.of_karpenter(rebalance="drain", rebalance_hold="1m")
    world.tell(rebalance())
    world.wait(5 * MINUTE, sweeping=True)
    assert world.lease.slots == {INSTANCE}

    world.node, world.claims = None, []
    world.sweep()

    assert world.lease.slots == set()


def test_a_lost_slot_does_not_undo_a_drain():
    world = World()
    world.tell(maintenance())

    world.lease = FULL
    world.wait(MINUTE)

    assert world.node.cordoned
    assert INSTANCE in world.lease.slots


def test_a_node_that_becomes_ignored_gives_up_its_slot():
    world = World()
    world.tell(maintenance())

    world.policy = Policy(mode="ignore")
    world.sweep()

    assert world.lease.slots == set()
