"""Which pods leave, in what order, and what happens at the deadline."""

import pytest

from nodetender.core.model.actions import DeletePod, Evict, Finished, PatchNode
from nodetender.core.model.result import Answer, Status
from tests.unit.builders import (
    HOUR,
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

TOLERANT = {"tolerations": [{"operator": "Exists"}]}
CRITICAL = {"priority": 2_000_000_000}


def test_a_first_pass_only_cordons_and_eviction_starts_a_second_later():
    world = World(pods=[a_pod("web")])

    world.tell(warning())
    assert world.shows == {"cordoned"}

    world.wait(MINUTE)
    assert "excluded" in world.shows
    assert world.times_of(Evict) == [1]
    assert world.events == ["SpotInterrupted", "Cordoned", "Drained"]


@pytest.mark.parametrize(
    ("pod", "stays"),
    [
        (a_pod("pod", owner="DaemonSet"), True),
        (a_pod("pod", owner="Node", annotations={"kubernetes.io/config.mirror": "x"}), True),
        (a_pod("pod", phase="Succeeded"), True),
        (a_pod("pod", phase="Failed"), True),
        (a_pod("pod", spec=TOLERANT, created=NOON + SECOND), True),
        (a_pod("pod", deletionTimestamp=NOON - 2 * MINUTE), True),
        (a_pod("pod", spec=TOLERANT), False),
        (a_pod("pod", created=NOON + SECOND), False),
        (a_pod("pod", owner=None), False),
        (a_pod("pod", owner="StatefulSet"), False),
        (a_pod("pod", phase="Pending"), False),
    ],
)
def test_a_drain_ends_without_the_pods_that_belong_to_the_node(pod, stays):
    world = World(pods=[pod])

    world.tell(warning())
    world.wait(10 * SECOND)

    assert world.pod_names == ({"pod"} if stays else set())
    assert world.reports == ["started", "drained"]


@pytest.mark.parametrize(
    ("notice", "left"),
    [
        (rebalance(), {"bare"}),
        (maintenance("reboot", NOON + HOUR), {"bare"}),
        (maintenance(due=NOON + HOUR), set()),
    ],
)
def test_pods_with_no_controller_stay_on_an_instance_that_will_live_on(notice, left):
    world = World(pods=[a_pod("bare", owner=None), a_pod("web")], rebalance="drain")

    world.tell(notice)
    world.wait(MINUTE)

    assert world.pod_names == left


def test_a_pod_with_no_controller_outlasts_a_reboot_and_runs_until_a_later_retirements_lead_time():
    world = World(pods=[a_pod("bare", owner=None), a_pod("report", owner="Job")])

    world.tell(maintenance(due=NOON + 3 * HOUR), maintenance("reboot", NOON + HOUR, id="event-2"))
    world.wait(2 * HOUR - MINUTE)
    assert world.pod_names == {"bare"}

    world.wait(2 * MINUTE)
    assert world.pod_names == set()


def test_a_warning_takes_the_pods_that_a_finished_rebalance_drain_left():
    world = World(pods=[a_pod("bare", owner=None)], rebalance="drain")
    world.tell(rebalance())
    world.wait(MINUTE)

    world.tell(warning(at=world.now))
    world.wait(5 * SECOND)

    assert world.pod_names == set()


def test_system_critical_pods_go_last():
    world = World(pods=[a_pod("dns", spec=CRITICAL), a_pod("web")])
    world.stops_in["web"] = 20 * SECOND

    world.tell(warning())
    world.wait(MINUTE)

    assert world.times_of(Evict, "web") == [1]
    assert 21 <= world.times_of(Evict, "dns")[0] <= 26


def test_a_critical_pod_behind_a_blocked_one_still_leaves_before_the_deadline():
    world = World(pods=[a_pod("dns", spec=CRITICAL), a_pod("api", grace=5)], guarded=["api"])

    world.tell(warning())
    world.wait(2 * MINUTE)

    assert world.times_of(Evict, "dns") == [85]


@pytest.mark.parametrize(
    ("grace", "at", "given"),
    [(30, 85, 30), (90, 60, 55), (600, 60, 55), (2**62, 60, 55), (10, 105, 10), (0, 114, 1)],
)
def test_a_blocked_pod_is_deleted_in_time_for_its_grace(grace, at, given):
    world = World(pods=[a_pod("api", grace=grace)], guarded=["api"])

    world.tell(warning())
    world.wait(2 * MINUTE)

    assert len(world.times_of(Evict)) > 10
    assert world.times_of(DeletePod) == [at]
    assert world.done(DeletePod)[0].grace_seconds == given


def test_each_blocked_pod_has_its_own_last_call():
    world = World(pods=[a_pod("slow"), a_pod("quick", grace=5)], guarded=["slow", "quick"])

    world.tell(warning())
    world.wait(2 * MINUTE)

    assert world.times_of(DeletePod) == [85, 110]


def test_a_warning_that_arrives_late_tries_one_eviction_before_the_delete():
    world = World(pods=[a_pod("api")], guarded=["api"])

    world.tell(warning(at=NOON - 100 * SECOND))
    world.wait(MINUTE)

    assert (world.times_of(Evict), world.times_of(DeletePod)) == ([1], [1])


def test_the_outcome_counts_the_evicted_and_names_the_blocked():
    world = World(pods=[a_pod("api"), a_pod("web-1"), a_pod("web-2")], guarded=["api"])

    world.tell(warning())
    world.wait(2 * MINUTE)

    (outcome,) = world.done(Finished)
    assert (outcome.result, outcome.reason, outcome.evicted, outcome.seconds_left) == (
        "drained",
        warning(),
        2,
        30,
    )
    assert (outcome.blocked, outcome.deleted) == ({"shop/api": "PodDisruptionBudget guard"}, ("shop/api",))


def test_policy_can_keep_a_pdb_to_the_end():
    world = World(pods=[a_pod("api")], guarded=["api"], delete_at_deadline=False)

    world.tell(warning())
    world.wait(3 * MINUTE)

    assert world.pod_names == {"api"}
    assert world.reports == ["started", "timed-out"]


@pytest.mark.parametrize("notice", [rebalance(), maintenance(due=NOON + MINUTE), state_change("stopping")])
def test_a_pdb_is_never_overridden_without_a_deadline(notice):
    world = World(pods=[a_pod("api")], guarded=["api"], rebalance="drain")
    world.becomes("stopping" if notice.kind == "stopping" else "running")

    world.tell(notice)
    world.wait(20 * MINUTE)

    assert world.done(Evict)
    assert not world.done(DeletePod)


def test_a_pod_goes_as_soon_as_its_budget_allows():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.tell(warning())
    world.wait(30 * SECOND)

    world.guarded.clear()
    world.wait(15 * SECOND)

    assert world.done(Finished)[0].evicted == 1
    assert not world.done(DeletePod)


def test_a_later_hook_does_not_move_a_warnings_deadline():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.tell(warning())
    world.wait(80 * SECOND)

    world.scale_in()
    world.wait(40 * SECOND)

    assert world.times_of(DeletePod) == [85]


@pytest.mark.parametrize("lands", [20, 90, 100])
def test_a_pod_that_lands_on_a_drained_node_is_told_in_time_and_not_chased(lands):
    world = World()
    world.tell(warning())
    world.wait(lands * SECOND)

    world.add(a_pod("late", spec=TOLERANT, created=world.now))
    world.wait(2 * MINUTE)

    (told,) = world.times_of(Evict)
    assert 85 <= told <= 115


def test_a_pod_that_is_bound_just_after_the_cordon_is_evicted():
    world = World()
    world.tell(maintenance())
    world.wait(2 * SECOND)

    world.add(a_pod("bound"))
    world.wait(MINUTE)

    assert (world.pod_names, world.done(Finished)[0].evicted) == (set(), 1)


def test_a_warning_after_a_finished_rebalance_drain_has_a_start_and_an_outcome_of_its_own():
    world = World(pods=[a_pod("web"), a_pod("bare", owner=None)], guarded=["bare"], rebalance="drain")
    world.tell(rebalance())
    world.wait(MINUTE)

    world.tell(warning(at=world.now))
    world.wait(2 * MINUTE)

    assert world.reports == ["started", "drained"] * 2
    assert [(one.reason.kind, one.evicted, one.deleted) for one in world.done(Finished)] == [
        ("rebalance", 1, ()),
        ("spot", 0, ("shop/bare",)),
    ]


@pytest.mark.parametrize(("pinned", "ends"), [(True, True), (False, False)])
def test_replacements_that_are_pinned_to_the_node_are_not_evicted_for_ever(pinned, ends):
    written = [{"fieldsV1": {"f:spec": {"f:nodeName": {}} if pinned else {}}}]
    world = World()
    world.scale_in()

    for second in range(120):
        if not any(not pod.deletion for pod in world.pods.here.values()):
            world.add(a_pod(f"web-{second}", created=world.now, managedFields=written))
        world.wait(SECOND)

    assert (not world.waiting_hooks) is ends


def test_a_held_pod_does_not_keep_a_critical_one_until_the_maintenance():
    world = World(pods=[a_pod("dns", spec=CRITICAL), a_pod("api")], guarded=["api"])

    world.tell(maintenance(due=NOON + HOUR))
    world.wait(HOUR)

    assert world.times_of(Evict, "dns") == [50 * 60]


def test_with_no_cordon_a_critical_pod_and_a_late_one_do_not_wait_for_each_other():
    world = World(pods=[a_pod("dns", spec=CRITICAL), a_pod("late", created=NOON + SECOND)])
    world.trouble = lambda write: Answer(Status.FAILED, "webhook") if isinstance(write, PatchNode) else None

    world.scale_in()
    world.wait(MINUTE)

    assert (world.pod_names, world.waiting_hooks) == (set(), set())


def test_pods_that_were_left_to_finish_are_not_counted_as_evicted():
    world = World(pods=[a_pod("job", owner="Job"), a_pod("web")])
    world.tell(maintenance())
    world.wait(MINUTE)

    world.tell(maintenance(at=world.now, over=True))
    world.wait(MINUTE)

    assert [(one.result, one.evicted) for one in world.done(Finished)] == [("undone", 1)]
