"""`replace_drained` ends an instance only on fresh proof, and keeps its slot until there is another."""

from dataclasses import replace

import pytest

from nodetender.core.model.actions import Terminate, WriteSlot
from nodetender.core.model.groups import REPLACE_TAG, Group, Member
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import PAUSED_ANNOTATION, Lease
from nodetender.core.model.result import Answer, Status
from nodetender.core.model.slot import Slot
from nodetender.sweep.inventory import Inventory
from nodetender.sweep.replacements import overdue, replaced
from tests.unit.builders import (
    DAY,
    HOUR,
    INSTANCE,
    MINUTE,
    NOON,
    SECOND,
    a_node,
    a_pod,
    an_id,
    failed_check,
    maintenance,
    rebalance,
    state_change,
)
from tests.unit.world import World

GROUP = Group("workers", 1, {INSTANCE: Member("InService")}, {REPLACE_TAG: "true"})


def a_world(build=World, pods=None, **more):
    ours = [a_pod("logs", owner="DaemonSet"), a_pod("done", phase="Succeeded")]
    world = build(pods=[*ours, *(pods or [a_pod("web")])], **{"replace_drained": True} | more)
    world.group = GROUP
    return world


def retiring(*args, **more):
    world = a_world(*args, **more)
    world.scheduled = (maintenance(),)
    return world


def drained():
    """No sweep has seen it so yet."""
    world = retiring()
    world.tell(maintenance())
    world.wait(2 * MINUTE)
    assert world.reports == ["started", "drained"]
    return world


def test_an_instance_is_ended_once_after_its_load_balancers_have_had_their_time():
    world = retiring(load_balancer_wait="5m")

    world.wait(HOUR, sweeping=True)

    assert world.times_of(Terminate) == [7 * 60]
    assert world.lease.slot(INSTANCE).group == "workers"


def test_an_instance_that_was_drained_for_a_failed_check_is_ended():
    world = a_world(impaired="drain")
    world.failed_checks = (failed_check(NOON - HOUR),)

    world.wait(5 * MINUTE, sweeping=True)

    assert len(world.done(Terminate)) == 1
    assert not world.lease.slot(INSTANCE).yields


def only_cordoned():
    world = a_world(pods=[a_pod("static", owner="DaemonSet")])
    world.failed_checks = (failed_check(NOON - HOUR),)
    return world


def rebalanced():
    world = a_world(rebalance="drain")
    world.tell(rebalance())
    return world


def without_a_slot():
    world = a_world()
    world.lease, world.scheduled = Lease().with_slot(an_id(1), Slot()), (maintenance(due=NOON + 15 * MINUTE),)
    return world


@pytest.mark.parametrize(
    "build",
    [
        lambda: retiring(replace_drained=False),
        lambda: retiring(World.of_karpenter),
        lambda: retiring(guarded=["web"]),
        lambda: retiring(pods=[a_pod("stays", labels={"cluster.x-k8s.io/drain": "skip"})]),
        only_cordoned,
        rebalanced,
        without_a_slot,
    ],
)
def test_these_are_never_ended(build):
    world = build()

    world.wait(20 * MINUTE, sweeping=True)

    assert "cordoned" in world.shows
    assert not world.done(Terminate)


@pytest.mark.parametrize(
    "change",
    [
        {"group": None},
        {"group": replace(GROUP, tags={})},
        {"group": replace(GROUP, tags={REPLACE_TAG: "false"})},
        {"group": replace(GROUP, members={INSTANCE: Member("Standby")})},
        {"scheduled": ()},  # the mark is all there is, as if a kubelet had forged it
        {"scheduled": (maintenance("reboot", due=NOON + 14 * DAY),)},
        {"shifted_zones": frozenset({"euw1-az2"})},
        {"lease": Lease(annotations={PAUSED_ANNOTATION: "true"}).with_slot(INSTANCE, Slot())},
    ],
)
def test_a_mark_that_says_drained_is_not_enough(change):
    world = drained()

    world.truth = replace(world.truth, **change)
    world.wait(20 * MINUTE, sweeping=True)

    assert not world.done(Terminate)


def test_a_pod_that_has_come_since_the_drain_keeps_the_instance():
    world = drained()

    world.add(a_pod("debug", owner=None, created=world.now, spec={"tolerations": [{"operator": "Exists"}]}))
    world.wait(20 * MINUTE, sweeping=True)

    assert not world.done(Terminate)


@pytest.mark.parametrize("failing", [WriteSlot, Terminate])
def test_after_a_failure_it_is_tried_again(failing):
    world = drained()
    world.trouble = lambda write: Answer(Status.FAILED, "503") if isinstance(write, failing) else None
    world.wait(2 * MINUTE, sweeping=True)
    assert not world.done(Terminate)

    world.trouble = lambda write: None
    world.wait(2 * MINUTE, sweeping=True)

    assert len(world.done(Terminate)) == 1


def test_the_slot_outlasts_the_node_until_the_sweep_has_seen_a_replacement():
    world = drained()
    world.sweep()
    ended = world.now
    world.becomes("terminated")
    world.tell(state_change("terminated", world.now))
    world.wait(HOUR, sweeping=True)
    world.tell(Notice(kind=Kind.REPLACED, time=ended - SECOND))
    assert (world.node, world.lease.slots) == (None, {INSTANCE})

    world.tell(Notice(kind=Kind.REPLACED, time=world.now))

    assert not world.lease.slots


FIRST, SECOND_ENDED, OLD, NEW, NEWER = map(an_id, range(1, 6))
SERVING = Member("InService")


@pytest.mark.parametrize(
    ("desired", "members", "ready", "freed"),
    [
        (3, {OLD: SERVING}, [OLD], set()),
        (3, {OLD: SERVING, NEW: SERVING, NEWER: SERVING}, [OLD], set()),
        (3, {OLD: SERVING, NEW: Member("Pending:Wait")}, [OLD, NEW], set()),
        (3, {OLD: SERVING, NEW: SERVING, NEWER: SERVING}, [OLD, NEW], {FIRST}),
        (3, {OLD: SERVING, NEW: SERVING, NEWER: SERVING}, [OLD, NEW, NEWER], {FIRST, SECOND_ENDED}),
        # An older Node that is not Ready is no failed launch.
        (3, {OLD: SERVING, NEW: SERVING, NEWER: SERVING}, [NEW, NEWER], {FIRST, SECOND_ENDED}),
        # An autoscaler has found that they were not needed.
        (1, {OLD: SERVING}, [OLD], {FIRST, SECOND_ENDED}),
        (12, {OLD: Member("InService", 4), NEW: Member("InService", 8)}, [OLD, NEW], {FIRST, SECOND_ENDED}),
        # The first was never ended. The second was, but so lately that its group still lists it.
        (3, {OLD: SERVING, FIRST: SERVING, SECOND_ENDED: SERVING}, [OLD, FIRST, SECOND_ENDED], {FIRST}),
    ],
)
def test_as_many_slots_stay_taken_as_the_group_is_short(desired, members, ready, freed):
    lease = Lease().with_slot(FIRST, Slot(since=NOON - 15 * MINUTE, group="workers"))
    lease = lease.with_slot(SECOND_ENDED, Slot(since=NOON - SECOND, group="workers"))
    joining = {NEWER: [a_node(NEWER, created=NOON, silent_since=NOON)], OLD: [a_node(OLD, silent_since=NOON)]}
    inventory = Inventory(None, lease, ready=dict.fromkeys(ready, "node"), troubled=joining)

    assert replaced(inventory, {"workers": Group("workers", desired, members)}, NOON) == freed
    assert replaced(inventory, {}, NOON) == {FIRST, SECOND_ENDED}
    assert overdue(inventory, NOON) == [(FIRST, "workers")]
