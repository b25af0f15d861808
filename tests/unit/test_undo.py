"""When the last reason ends, exactly what we added is taken away."""

import json

import pytest

from nodetender.core.model.actions import Evict, Patch
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT
from tests.unit.builders import (
    DAY,
    HOUR,
    MINUTE,
    NOON,
    SECOND,
    a_node,
    a_pod,
    an_id,
    maintenance,
    rebalance,
    state_change,
    warning,
)
from tests.unit.world import World


def stop(world):
    world.becomes("stopped")
    world.tell(state_change("stopped", world.now))
    world.wait(MINUTE)


def start(world):
    world.becomes("running")
    return world.tell(state_change("running", world.now))


@pytest.mark.parametrize(
    "node",
    [
        a_node(),
        a_node(spec={"unschedulable": True}),
        a_node(
            spec={"taints": [{"key": "gpu", "effect": "NoSchedule", "timeAdded": "2030-01-01T00:00:00Z"}]}
        ),
        a_node(spec={"taints": [{"key": FENCE_TAINT, "value": "nodeshutdown", "effect": "NoExecute"}]}),
        a_node(labels={EXCLUSION_LABEL: ""}, annotations={"team": "shop"}),
    ],
)
def test_a_stop_and_a_start_leave_the_node_exactly_as_it_was(node):
    world = World(node)
    stop(world)
    assert world.shows == {"cordoned", "excluded", "fenced"}

    decision = start(world)

    assert world.node == node
    assert decision.rule == "undo"
    assert all(write.undoes for write in decision.writes)


def test_taints_that_others_add_meanwhile_stay():
    world = World()
    stop(world)
    theirs = [{"key": "gpu", "effect": "NoSchedule"}, {"key": FENCE_TAINT, "effect": "NoSchedule"}]
    world.node_changes(taints=(*world.node.taints, *theirs))

    start(world)

    assert world.node == a_node(spec={"taints": theirs})


def test_an_ignored_node_is_undone_and_then_left_alone():
    world = World()
    stop(world)

    world.node_changes(annotations=world.node.annotations | {"nodetender.io/ignore": "true"})
    world.wait(5 * MINUTE, sweeping=True)

    assert world.node == a_node(annotations={"nodetender.io/ignore": "true"})


def test_a_start_lifts_our_fence_from_karpenters_node():
    world = World.of_karpenter()
    stop(world)

    start(world)

    assert world.shows == {"claim deleted"}


def test_the_cordon_and_its_record_are_one_patch_that_says_why_and_when_the_instance_dies():
    world = World()

    world.tell(warning())

    (patch,) = world.done(Patch)
    assert patch.body["spec"] == {"unschedulable": True}
    assert patch.body["metadata"]["annotations"][ANNOTATION].startswith(
        '{"says":"Cordoned by nodetender: Spot interruption warning; the instance dies at 2030-01-15 12:02:00'
    )


def test_the_mark_does_not_promise_a_cordon_until_maintenance_that_is_only_noted():
    world = World(rebalance="cordon")

    world.tell(maintenance("reboot"), rebalance())

    assert world.node.mark.says.endswith("rebalance recommendation; until 2030-01-15 12:30:00 UTC")


@pytest.mark.parametrize(
    ("notice", "lasts"),
    [
        (warning(), 7 * MINUTE),
        (rebalance(), 30 * MINUTE),
        (maintenance("reboot", NOON + 10 * MINUTE, end=NOON + 40 * MINUTE), 40 * MINUTE),
        (maintenance("reboot", NOON + 10 * MINUTE), 130 * MINUTE),
    ],
)
def test_a_reason_runs_out_on_an_instance_that_still_runs(notice, lasts):
    world = World(rebalance="cordon")
    world.tell(notice)
    world.wait(lasts - SECOND, sweeping=True)
    assert world.node.cordoned

    world.wait(SECOND)

    assert (world.node, world.queue, world.lease.slots) == (a_node(), [], set())


def test_a_reboot_in_ten_days_is_drained_shortly_before_and_undone_after():
    world = World(pods=[a_pod("web")])
    due = NOON + 10 * DAY
    world.tell(maintenance("reboot", due, end=due + 10 * MINUTE))

    world.wait(10 * DAY - 80 * MINUTE)
    world.wait(2 * HOUR, sweeping=True)

    assert world.times_of(Evict) == [(10 * DAY - HOUR + SECOND).total_seconds()]
    assert world.node == a_node()


@pytest.mark.parametrize("id", ["event-1", "the-same-by-another-name"])
def test_cancelled_maintenance_is_undone(id):
    world = World()
    world.tell(maintenance())

    world.tell(maintenance(at=NOON + SECOND, id=id, over=True))

    assert (world.node, world.lease.slots) == (a_node(), set())
    assert world.reports == ["started", "undone"]


def test_postponed_maintenance_is_undone_and_remembered():
    world = World()
    world.tell(maintenance("reboot", NOON + HOUR))

    world.tell(maintenance("reboot", NOON + 7 * DAY, at=NOON + SECOND))
    world.wait(SECOND)

    assert (world.shows, world.lease.slots) == (set(), set())
    assert world.node.mark.requeue_at == NOON + 7 * DAY - HOUR


def test_a_start_ends_only_the_reasons_older_than_it():
    world = World()
    world.tell(maintenance(id="older"))
    stop(world)
    world.becomes("running")
    world.wait(MINUTE)

    world.tell(newer := maintenance(id="newer", at=world.now))

    assert world.node.mark.reasons == (newer,)
    assert world.shows == {"cordoned", "excluded"}


def test_the_cordon_stays_until_the_last_reason_ends():
    world = World(rebalance="cordon")
    world.tell(warning(), rebalance())

    world.wait(10 * MINUTE)

    assert world.shows == {"cordoned"}


def marked(**changes):
    world = World(rebalance="cordon")
    world.tell(rebalance(NOON - 29 * MINUTE))
    return json.dumps(json.loads(world.node.annotations[ANNOTATION]) | changes)


UNREADABLE = ["", "{", "null", marked(version=2), marked(reasons=[]), marked(instance_id=an_id(7))]


@pytest.mark.parametrize("mark", UNREADABLE)
@pytest.mark.parametrize("state", ["running", "terminated"])
def test_a_node_with_an_unreadable_mark_is_reported_and_left_as_it_is(mark, state):
    world = World(a_node(annotations={ANNOTATION: mark}, spec={"unschedulable": True}))
    world.becomes(state)

    decision = world.tell(state_change(state))

    assert (decision.writes, world.queue) == ([], [])
    assert "MarkUnreadable" in world.events


def test_a_live_warning_still_drains_a_node_with_an_unreadable_mark():
    world = World(a_node(annotations={ANNOTATION: "{"}), pods=[a_pod("api"), a_pod("web")], guarded=["api"])

    world.tell(warning())
    world.wait(10 * MINUTE)

    assert (world.pod_names, world.queue, world.reports) == (set(), [], ["started", "drained"])
    assert (world.node.annotations[ANNOTATION], world.node.cordoned) == ("{", True)


def test_a_karpenter_node_that_is_shutting_down_stays_cordoned_when_its_first_reason_ends():
    world = World.of_karpenter(rebalance="cordon", rebalance_hold="3m")
    world.tell(rebalance())
    world.becomes("shutting-down")
    world.tell(state_change("shutting-down"))

    world.wait(5 * MINUTE)

    assert world.node.cordoned
