"""A status check that has failed for two minutes takes its Node out of use, within the budget."""

import pytest

from nodetender.core.model.actions import WriteSlot
from nodetender.core.model.objects import Lease
from nodetender.core.model.slot import Slot
from tests.unit.builders import (
    HOUR,
    INSTANCE,
    MINUTE,
    NOON,
    a_node,
    a_pod,
    an_id,
    failed_check,
    maintenance,
    rebalance,
)
from tests.unit.world import World

OTHER = an_id(1)


def failing(world, since=NOON - 2 * MINUTE):
    world.failed_checks = (failed_check(since),)
    return world


@pytest.mark.parametrize(
    ("policy", "shown"),
    [
        ({}, {"cordoned"}),
        ({"impaired": "notify"}, set()),
        ({"impaired": "drain"}, {"cordoned", "excluded", "evicted"}),
    ],
)
def test_the_policy_says_what_a_failed_check_does_and_it_is_undone_when_the_check_passes(policy, shown):
    world = failing(World(pods=[a_pod("web")], **policy))

    world.wait(HOUR, sweeping=True)
    assert world.shows == shown
    assert world.events.count("StatusCheckFailed") == 1

    world.failed_checks = ()
    world.wait(MINUTE, sweeping=True)
    assert world.shows <= {"evicted"}
    assert not world.node.mark
    assert not world.lease.slots


def test_a_check_that_fails_for_under_two_minutes_as_in_a_reboot_writes_nothing():
    world = failing(World(), since=NOON)

    world.wait(1.9 * MINUTE, sweeping=True)
    world.tell(failed_check(NOON))

    assert not world.history


def test_a_notice_that_ec2_no_longer_bears_out_does_nothing():
    world = World()
    world.failed_checks = ()

    world.tell(failed_check(NOON - HOUR))

    assert not world.history


def test_a_cordon_stays_while_ec2_does_not_answer():
    world = failing(World())
    world.sweep()

    world.failed_checks = None
    world.wait(HOUR, sweeping=True)

    assert world.shows == {"cordoned"}


def test_a_silent_node_with_a_failed_check_is_never_fenced():
    world = failing(World(a_node(silent_since=NOON - HOUR), pods=[a_pod("db")], impaired="drain"))

    world.wait(2 * HOUR, sweeping=True)

    assert world.shows == {"cordoned", "excluded", "evicted"}


def test_a_drain_evicts_a_job_and_leaves_what_nothing_replaces_or_asks_to_stay():
    asks = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    pods = [a_pod("job", owner="Job"), a_pod("bare", owner=None), a_pod("asks", annotations=asks)]
    world = failing(World(pods=pods, impaired="drain"))

    world.wait(HOUR, sweeping=True)

    assert world.pod_names == {"bare", "asks"}


@pytest.mark.parametrize(
    ("policy", "shown"), [("cordon", {"cordoned"}), ("drain", {"cordoned", "claim deleted"})]
)
def test_a_node_claim_is_deleted_only_for_a_drain(policy, shown):
    world = failing(World.of_karpenter(impaired=policy))

    world.wait(5 * MINUTE, sweeping=True)

    assert world.shows == shown
    assert world.lease.slot(INSTANCE).yields is (policy == "cordon")


def test_a_control_plane_node_is_spared():
    world = failing(World(a_node(labels={"node-role.kubernetes.io/control-plane": ""})))

    world.wait(5 * MINUTE, sweeping=True)

    assert world.shows == set()


@pytest.mark.parametrize("yields", [True, False])
def test_a_failed_check_waits_for_a_slot(yields):
    world = failing(World())
    world.lease = Lease().with_slot(OTHER, Slot(yields=yields))

    world.wait(5 * MINUTE, sweeping=True)

    assert world.shows == set()
    assert world.lease.slots == {OTHER}


@pytest.mark.parametrize(("notice", "holder"), [(maintenance(), INSTANCE), (rebalance(), OTHER)])
def test_only_maintenance_takes_a_failed_checks_slot(notice, holder):
    world = World(rebalance="drain")
    world.lease = Lease().with_slot(OTHER, Slot(yields=True))

    world.tell(notice)

    assert world.lease.slots == {holder}


def test_a_node_that_has_yielded_its_slot_waits_like_any_other():
    world = failing(World())
    world.sweep()

    world.lease = Lease().with_slot(OTHER, Slot())
    world.wait(MINUTE, sweeping=True)
    assert world.shows == set()

    world.lease = Lease()
    world.wait(MINUTE, sweeping=True)
    assert world.shows == {"cordoned"}


def test_a_slot_stops_yielding_once_its_own_node_has_maintenance():
    world = failing(World())
    world.sweep()

    world.tell(maintenance())
    world.wait(HOUR, sweeping=True)

    assert not world.lease.slot(INSTANCE).yields
    assert len(world.done(WriteSlot)) == 2
