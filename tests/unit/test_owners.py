"""What each notice does to an instance, by who owns it."""

import pytest

from nodetender.core.model.actions import Delete, DeletePod, Evict, Forward, PatchNode
from nodetender.core.model.objects import FENCE_TAINT
from tests.unit.builders import (
    DAY,
    HOUR,
    MINUTE,
    NOON,
    SECOND,
    a_claim,
    a_node,
    a_pod,
    maintenance,
    rebalance,
    state_change,
    warning,
)
from tests.unit.world import World

DRAINED = {"cordoned", "excluded", "evicted"}
FENCED = {"cordoned", "excluded", "fenced"}
CLAIM = {"claim deleted"}
CONTROL_PLANE = {"node-role.kubernetes.io/control-plane": ""}

ROWS = {
    "spot": (warning(), {}, CLAIM | {"cordoned"}, DRAINED),
    "reservation": (warning("reservation"), {}, CLAIM | {"cordoned"}, DRAINED),
    "hibernate": (warning("hibernate"), {}, CLAIM | {"cordoned"}, {"cordoned"}),
    "rebalance": (rebalance(), {}, set(), set()),
    "rebalance to cordon": (rebalance(), {"rebalance": "cordon"}, {"cordoned"}, {"cordoned"}),
    "rebalance to drain": (rebalance(), {"rebalance": "drain"}, CLAIM | {"cordoned"}, DRAINED),
    "retirement": (maintenance(), {}, CLAIM | {"cordoned"}, DRAINED),
    "distant reboot": (maintenance("reboot"), {}, CLAIM | {"cordoned"}, set()),
    "imminent reboot": (maintenance("reboot", NOON + 50 * MINUTE), {}, CLAIM | {"cordoned"}, DRAINED),
    "stopping": (state_change("stopping"), {}, CLAIM, DRAINED),
    "shutting-down": (state_change("shutting-down"), {}, CLAIM, DRAINED),
    "stopped": (state_change("stopped"), {}, CLAIM | FENCED, FENCED),
    "terminated": (state_change("terminated"), {}, CLAIM | FENCED, {"node deleted"}),
    "pending": (state_change("pending"), {}, set(), set()),
    "running": (state_change("running"), {}, set(), set()),
}


def happens(world, notice):
    if not notice.deadline and notice.kind != "rebalance":
        world.becomes(notice.kind)
    world.tell(notice)
    world.wait(9 * SECOND)


@pytest.mark.parametrize("row", ROWS)
def test_a_plain_node_is_treated_as_its_notice_requires(row):
    notice, policy, _, expected = ROWS[row]
    world = World(pods=[a_pod("web")], **policy)

    happens(world, notice)

    assert world.shows == expected


@pytest.mark.parametrize("row", ROWS)
def test_a_karpenter_node_is_treated_as_its_notice_requires(row):
    notice, policy, expected, _ = ROWS[row]
    world = World.of_karpenter(pods=[a_pod("web")], **policy)

    happens(world, notice)

    assert world.shows == expected


@pytest.mark.parametrize("row", ROWS)
def test_a_claim_without_a_node_is_treated_alike(row):
    notice, policy, expected, _ = ROWS[row]
    world = World.of_karpenter(None, **policy)

    happens(world, notice)

    assert world.shows == expected & CLAIM
    assert world.reports == (["started", "claim-deleted"] if expected & CLAIM else [])


def test_every_claim_of_the_instance_is_deleted_unless_it_is_already_going():
    world = World(claims=[a_claim("one"), a_claim("two"), a_claim("going", deletionTimestamp=NOON)])

    world.tell(warning())

    assert [action.target.name for action in world.done(Delete)] == ["one", "two"]


def test_karpenter_hears_of_a_warning_before_its_claim_is_deleted():
    writes = World.of_karpenter().tell(warning()).writes

    assert [type(write) for write in writes] == [PatchNode, Forward, Delete]


def test_a_dead_node_whose_claim_is_already_going_is_fenced_and_not_deleted():
    world = World(claims=[a_claim(deletionTimestamp=NOON - HOUR)], pods=[a_pod("db", grace=21600)])

    happens(world, state_change("terminated"))

    assert world.shows == CLAIM | FENCED
    assert not world.done(Delete)


@pytest.mark.parametrize(
    "metadata",
    [{"finalizers": ["karpenter.sh/termination"]}, {"ownerReferences": [{"kind": "NodeClaim", "name": "x"}]}],
)
def test_karpenters_node_is_not_deleted_even_when_its_claim_is_gone(metadata):
    world = World(a_node(**metadata))

    happens(world, state_change("terminated"))

    assert world.shows == FENCED


def test_we_drain_in_karpenters_place_when_it_has_not_begun_after_ten_seconds():
    world = World.of_karpenter(pods=[a_pod("web")])

    world.tell(warning())
    world.wait(MINUTE)

    assert world.times_of(Evict) == [10]


def test_karpenters_own_drain_is_left_to_it_until_the_deadline_step():
    disrupted = {"taints": [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}
    world = World.of_karpenter(a_node(spec=disrupted), pods=[a_pod("api")], guarded=["api"])

    world.tell(warning())
    world.wait(2 * MINUTE)

    assert world.times_of(Evict) == [85]
    assert world.times_of(DeletePod, "api") == [85]


def test_a_do_not_disrupt_claim_is_announced_now_and_deleted_at_the_lead_time():
    world = World(claims=[a_claim(annotations={"karpenter.sh/do-not-disrupt": "true"})])

    world.tell(maintenance(due=NOON + 14 * DAY))
    assert (world.shows, world.queue) == (set(), [])
    assert "InstanceUnhealthy" in world.events

    world.wait(14 * DAY - 70 * MINUTE)
    world.wait(20 * MINUTE, sweeping=True)
    assert world.times_of(Delete) == [(14 * DAY - HOUR + 5 * SECOND).total_seconds()]


def test_a_rebalance_recommendation_is_by_default_only_an_event():
    world = World()

    assert world.tell(rebalance()).writes == []
    assert world.events == ["SpotRebalanceRecommendation"]


@pytest.mark.parametrize("policy", ["drain", "cordon"])
def test_a_node_minutes_old_is_not_rebalanced(policy):
    world = World(a_node(created=NOON - 3 * MINUTE), rebalance=policy)

    world.tell(rebalance())

    assert not world.node.cordoned


@pytest.mark.parametrize("notice", [maintenance(due=NOON + MINUTE), rebalance()])
def test_a_control_plane_node_gets_no_voluntary_drain(notice):
    world = World(a_node(labels=CONTROL_PLANE), pods=[a_pod("web")], rebalance="drain")

    happens(world, notice)

    assert world.shows == set()


@pytest.mark.parametrize(("notice", "expected"), [(warning(), DRAINED), (state_change("terminated"), FENCED)])
def test_a_control_plane_node_is_drained_and_fenced_but_never_deleted(notice, expected):
    world = World(a_node(labels=CONTROL_PLANE), pods=[a_pod("web")])

    happens(world, notice)

    assert world.shows == expected


@pytest.mark.parametrize(
    "given",
    [
        {"node": a_node(annotations={"nodetender.io/ignore": "true"})},
        {"node": a_node(annotations={"nodetender.io/ignore": "True"})},
        {"node": a_node(labels={"eks.amazonaws.com/compute-type": "auto"})},
        {"node": a_node(labels={"eks.amazonaws.com/compute-type": "fargate"})},
        {"node": a_node(labels={"eks.amazonaws.com/compute-type": "hybrid"})},
        {"node": a_node(labels={"sagemaker.amazonaws.com/compute-type": "hyperpod"})},
        {"node": None, "claims": [a_claim(group="eks.amazonaws.com")]},
        {"mode": "ignore"},
    ],
)
def test_nodes_that_are_not_ours_to_tend_are_left_alone(given):
    world = World(**given)
    world.becomes("terminated")

    decision = world.tell(warning(), state_change("terminated"))

    assert (decision.actions, decision.requeue) == ((), None)
    assert decision.why.startswith("left alone")


def test_a_stopped_instance_that_can_hibernate_is_never_fenced():
    world = World(hibernates=True)

    happens(world, state_change("stopped"))

    assert world.shows == {"cordoned"}


def test_an_instance_that_is_stopping_to_hibernate_keeps_its_pods():
    world = World(pods=[a_pod("web")])
    world.tell(warning("hibernate"))

    happens(world, state_change("stopping"))

    assert world.shows == {"cordoned"}


@pytest.mark.parametrize("state", ["shutting-down", "terminated"])
def test_a_node_that_karpenter_has_emptied_and_ended_is_no_disruption(state):
    world = World(claims=[a_claim(deletionTimestamp=NOON - MINUTE)], pods=[a_pod("agent", owner="DaemonSet")])

    happens(world, state_change(state))

    assert world.history == []


def test_an_instance_that_was_warned_of_hibernation_is_never_fenced():
    world = World()
    world.tell(warning("hibernate"))

    happens(world, state_change("stopped"))

    assert world.shows == {"cordoned"}


@pytest.mark.parametrize("age", [SECOND, HOUR])
@pytest.mark.parametrize("fenced_first", [False, True])
def test_a_hibernation_warning_that_comes_with_or_after_the_stop_bars_the_fence(age, fenced_first):
    world = World()
    world.becomes("stopped")
    if fenced_first:
        world.tell(state_change("stopped"))

    world.tell(warning("hibernate", NOON - age), state_change("stopped"))
    assert world.shows == {"cordoned"}

    world.wait(HOUR, sweeping=True)
    assert (world.shows, len(world.reports)) == ({"cordoned"}, 2)


def test_a_fence_is_followed_by_a_pass_that_lifts_it_if_the_instance_has_started():
    world = World()
    world.becomes("stopped")
    world.tell(state_change("stopped"))

    world.becomes("running")
    world.wait(SECOND)

    assert world.node == a_node()


def test_a_terminated_node_is_fenced_before_it_is_deleted():
    world = World()
    world.becomes("terminated")

    world.tell(state_change("terminated"))

    assert world.shows == FENCED
    assert world.node.taints == ({"key": FENCE_TAINT, "value": "nodeshutdown", "effect": "NoExecute"},)


def test_a_node_is_deleted_once_its_volumes_are_detached():
    world = World(a_node(volumes=[{"name": "data"}]))
    happens(world, state_change("terminated"))
    assert world.shows == FENCED

    world.node_changes(volumes=())
    world.wait(2 * SECOND)

    assert world.shows == {"node deleted"}


def test_volumes_hold_a_node_for_two_minutes_from_the_event_at_most():
    world = World(a_node(volumes=[{"name": "data"}]))

    happens(world, state_change("terminated", NOON - MINUTE))
    world.wait(2 * MINUTE)

    assert world.times_of(Delete) == [pytest.approx(60, abs=2)]


@pytest.mark.parametrize(
    ("node", "policy", "because"),
    [
        (a_node(), "notify", "notify only"),
        (a_node(labels=CONTROL_PLANE), "drain", "control-plane"),
        (a_node(created=NOON - MINUTE), "drain", "rebalance_min_age"),
    ],
)
def test_the_log_says_why_a_node_is_spared(node, policy, because):
    assert because in World(node, rebalance=policy).tell(rebalance()).why
