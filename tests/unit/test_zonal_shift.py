"""During a zonal shift no voluntary drain begins, and no cordon is lifted in that zone."""

from dataclasses import replace

import pytest

from nodetender.core.model.actions import PatchNode
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Lease
from tests.unit.builders import (
    HOUR,
    MINUTE,
    NOON,
    a_node,
    a_pod,
    an_id,
    maintenance,
    rebalance,
    state_change,
    warning,
)
from tests.unit.world import World

HERE, ELSEWHERE = "euw1-az1", "euw1-az2"


def in_zone(world, zone_id=HERE):
    world.instance = replace(world.instance, zone_id=zone_id)
    return world


def test_a_shift_by_itself_touches_nothing():
    world = in_zone(World(pods=[a_pod("web")]))
    world.shifted_zones = frozenset({HERE})

    world.wait(HOUR, sweeping=True)

    assert not world.history


@pytest.mark.parametrize("owned", [World, World.of_karpenter])
@pytest.mark.parametrize("notice", [maintenance(), rebalance()])
@pytest.mark.parametrize("shifted", [HERE, ELSEWHERE])
def test_a_voluntary_drain_in_any_zone_waits_until_the_shift_ends(owned, notice, shifted):
    world = in_zone(owned(pods=[a_pod("web")], rebalance="drain"))
    world.shifted_zones = frozenset({shifted})

    world.tell(notice)
    world.wait(10 * MINUTE, sweeping=True)
    assert (world.shows, world.lease.slots) == (set(), set())

    world.shifted_zones = frozenset()
    world.wait(2 * MINUTE, sweeping=True)
    assert world.shows & {"evicted", "claim deleted"}


def test_a_drain_that_has_begun_goes_on():
    world = in_zone(World(pods=[a_pod("db")], guarded=["db"]))
    world.tell(maintenance())
    world.wait(MINUTE)

    world.shifted_zones = frozenset({ELSEWHERE})
    world.guarded.clear()
    world.wait(2 * MINUTE, sweeping=True)

    assert world.reports == ["started", "drained"]


def test_maintenance_that_is_about_to_start_is_no_longer_a_choice():
    world = in_zone(World(pods=[a_pod("web")]))
    world.shifted_zones = frozenset({ELSEWHERE})

    world.tell(maintenance(due=NOON + HOUR))
    world.wait(44 * MINUTE, sweeping=True)
    assert world.shows == set()

    world.wait(3 * MINUTE, sweeping=True)
    assert not world.pod_names


@pytest.mark.parametrize("begin", [lambda world: world.tell(warning()), World.scale_in])
def test_warnings_and_hooks_go_on(begin):
    world = in_zone(World(pods=[a_pod("web")]))
    world.shifted_zones = frozenset({HERE})

    begin(world)
    world.wait(MINUTE)

    assert not world.pod_names
    assert not world.waiting_hooks


@pytest.mark.parametrize(
    ("zone_id", "label", "kept"),
    [
        (HERE, None, True),
        (ELSEWHERE, None, False),
        (None, HERE, True),
        (None, ELSEWHERE, False),
        (None, None, True),
    ],
)
def test_a_fence_is_lifted_but_a_cordon_that_may_be_in_the_zone_stays_until_the_shift_ends(
    zone_id, label, kept
):
    labels = {"topology.k8s.aws/zone-id": label} if label else {}
    world = in_zone(World(a_node(labels=labels)), zone_id)
    world.becomes("stopped")
    world.tell(state_change("stopped"))
    world.wait(5 * MINUTE)
    assert "fenced" in world.shows

    world.shifted_zones = frozenset({HERE})
    world.becomes("running")
    world.tell(state_change("running", world.now))
    assert world.shows == ({"cordoned"} if kept else set())
    world.wait(MINUTE)
    patches = len(world.done(PatchNode))
    world.wait(HOUR, sweeping=True)
    assert len(world.done(PatchNode)) == patches

    world.shifted_zones = frozenset()
    world.wait(MINUTE, sweeping=True)
    assert world.shows == set()
    assert not world.node.mark


def test_maintenance_that_is_called_off_frees_its_slot_though_its_cordon_stays():
    world = in_zone(World())
    world.tell(maintenance())
    world.wait(MINUTE)

    world.shifted_zones = frozenset({HERE})
    world.tell(maintenance(at=world.now, over=True))

    assert (world.shows, world.lease.slots) == ({"cordoned"}, set())


def test_a_cordon_that_loses_its_slot_to_another_drain_stays_in_the_shifted_zone():
    world = in_zone(World())
    failed = Notice(kind=Kind.IMPAIRED, time=NOON - HOUR)
    world.failed_checks = (failed,)
    world.sweep()
    world.wait(MINUTE)
    assert world.shows == {"cordoned"}

    world.lease, world.draining, world.shifted_zones = Lease(), frozenset({an_id(1)}), frozenset({HERE})
    world.sweep()

    assert (world.shows, world.lease.slots) == ({"cordoned"}, set())


def test_a_cordon_that_a_shift_kept_does_not_make_a_later_drain_look_done():
    world = in_zone(World(pods=[a_pod("web")]))
    world.tell(maintenance())
    world.wait(MINUTE)
    world.shifted_zones = frozenset({HERE})
    world.tell(maintenance(at=world.now, over=True))
    world.wait(10 * MINUTE)

    world.scale_in()
    world.wait(MINUTE / 3)
    assert world.waiting_hooks  # for the load balancers, which it had rejoined

    world.wait(MINUTE)
    assert not world.waiting_hooks
    assert world.reports == ["started", "drained", "started", "drained"]
