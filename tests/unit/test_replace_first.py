"""A Deployment's new pod starts before the old one is evicted."""

from dataclasses import replace

import pytest

from nodetender.core.model.actions import (
    Blocked,
    Delete,
    DeletePod,
    Evict,
    Finished,
    GiveBack,
    PatchNode,
    Release,
)
from nodetender.core.model.mark import Addition
from nodetender.core.model.objects import PAUSED_ANNOTATION, Lease
from nodetender.core.model.result import Answer, Status
from nodetender.core.model.workloads import DO_NOT_DISRUPT
from nodetender.core.steps.verdicts import NO_REPLACEMENT
from tests.unit.builders import (
    DAY,
    HOUR,
    MINUTE,
    NOON,
    SECOND,
    a_deployment,
    a_pdb,
    a_pod,
    maintenance,
    rebalance,
    warning,
)
from tests.unit.world import World


def starting_in(duration, given=None, owned=World, **more):
    world = owned(**(given or a_deployment("web")), **more)
    world.pods.starts_in = duration
    return world


@pytest.mark.parametrize("pdbs", [[], [a_pdb("web")]])
def test_the_old_pod_is_evicted_once_the_new_one_is_ready(pdbs):
    world = starting_in(20 * SECOND, pdbs=pdbs)

    world.tell(warning())
    world.wait(20 * SECOND)
    assert (world.released, world.shows) == ({"web-0"}, {"cordoned"})

    world.wait(10 * SECOND)
    assert (world.pod_names, world.done(DeletePod), world.reports) == (set(), [], ["started", "drained"])
    assert "excluded" in world.shows


@pytest.mark.parametrize(
    "given",
    [
        a_deployment("web", 4),
        a_deployment("web", strategy={"type": "Recreate"}),
        a_deployment("web", strategy={"rollingUpdate": {"maxSurge": "0%"}}),
        a_deployment(
            "web",
            strategy={"rollingUpdate": {"maxSurge": 0}},
            annotations={"nodetender.io/replace-first": "true"},
        ),
        a_deployment("web", spec={"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}),
        a_deployment("web", annotations={"nodetender.io/replace-first": "False"}),
        a_deployment("web", grace=110),
        a_deployment("web") | {"replace_first": False},
    ],
)
def test_a_pod_that_must_not_or_need_not_run_twice_is_evicted_at_once(given):
    world = World(**given)

    world.tell(warning())
    world.wait(MINUTE)

    assert (world.done(Release), world.times_of(Evict)) == ([], [1])


@pytest.mark.parametrize("surge", [1, 10, "10%", "100%"])
def test_any_surge_but_zero_allows_an_extra_pod(surge):
    world = World(**a_deployment("web", strategy={"rollingUpdate": {"maxSurge": surge}}))

    world.tell(warning())
    world.wait(SECOND)

    assert world.released == {"web-0"}


def test_a_large_deployments_pod_is_replaced_first_when_its_pdb_refuses():
    world = starting_in(10 * SECOND, a_deployment("web", 9), pdbs=[a_pdb("web")])

    world.tell(warning())
    world.wait(MINUTE)

    assert (len(world.done(Release)), world.pod_names, world.done(DeletePod)) == (1, set(), [])


@pytest.mark.parametrize(
    ("start", "evicted_at"),
    [
        (lambda world: world.tell(warning()), 85),
        (World.scale_in, 301),
        (lambda world: world.tell(maintenance(due=NOON + HOUR + 3 * MINUTE)), 180),
        (lambda world: world.tell(maintenance("reboot", NOON + 30 * MINUTE)), 301),
    ],
)
def test_with_no_room_the_old_pod_waits_only_as_long_as_its_reason_allows(start, evicted_at):
    world = starting_in(DAY)

    start(world)
    world.wait(10 * MINUTE)

    assert world.times_of(Evict) == [evicted_at]


@pytest.mark.parametrize("notice", [maintenance(), rebalance()])
def test_voluntary_work_gives_the_pod_back_and_tries_again_later(notice):
    world = starting_in(DAY, rebalance="drain", rebalance_hold="2h")

    world.tell(notice)
    world.wait(15 * MINUTE)
    assert (world.released, list(world.node.mark.progress.blocked)) == (set(), ["shop/web-0"])

    world.wait(10 * MINUTE)
    assert (world.times_of(GiveBack), world.times_of(Release), world.done(Evict)) == ([601], [1, 1201], [])


def test_an_undo_gives_the_pod_back_before_the_uncordon_and_waits_for_that():
    world = starting_in(DAY)
    world.tell(maintenance())
    world.wait(MINUTE)

    world.trouble = lambda write: Answer(Status.REFUSED, "no") if isinstance(write, GiveBack) else None
    world.tell(maintenance(at=world.now, over=True))
    assert world.node.cordoned

    world.trouble = lambda write: None
    world.wait(10 * SECOND)
    assert (world.released, world.node.cordoned) == (set(), False)


def test_a_pause_gives_the_pod_back():
    world = starting_in(DAY)
    world.tell(maintenance())
    world.wait(MINUTE)

    world.lease = Lease(annotations=world.lease.annotations | {PAUSED_ANNOTATION: "now"})
    world.wait(MINUTE)

    assert (world.released, world.done(Evict)) == (set(), [])


@pytest.mark.parametrize("pause", [None, "now"])
def test_a_released_pod_whose_deployment_is_gone_is_ended_past_its_pdb(pause):
    world = starting_in(DAY, pdbs=[a_pdb("web")])
    world.tell(maintenance())
    world.wait(MINUTE)

    world.lease = world.lease.setting(PAUSED_ANNOTATION, pause)
    world.pods.workloads = {
        key: replace(one, deployment=None, replica_set=None) for key, one in world.pods.workloads.items()
    }
    world.wait(MINUTE)

    assert world.pod_names == set()


def test_karpenter_is_held_off_the_pod_before_its_claim_is_deleted():
    world = starting_in(20 * SECOND, owned=World.of_karpenter)

    world.tell(warning())

    ((release,), (delete,)) = world.done(Release), world.done(Delete)
    assert release in delete.after
    assert [Addition.CORDON in patch.adds for patch in release.needs] == [True]
    assert world.pods.here["shop/web-0"].says(DO_NOT_DISRUPT) == "true"


def test_for_maintenance_a_claim_is_deleted_only_once_its_pod_is_replaced():
    world = starting_in(MINUTE, owned=World.of_karpenter)

    world.tell(maintenance())
    world.wait(3 * MINUTE)

    assert 61 <= world.times_of(Evict)[0] < world.times_of(Delete)[0]


def test_with_no_cordon_nothing_is_released():
    world = starting_in(MINUTE)
    world.trouble = lambda write: Answer(Status.FAILED, "webhook") if isinstance(write, PatchNode) else None

    world.tell(warning())
    world.wait(20 * SECOND)

    assert (world.done(Release), world.pod_names) == ([], set())


def fail(world, kind, *, until=NOON + 100 * DAY, status=Status.FAILED):
    answer = Answer(status, "the webhook is down")
    world.trouble = lambda write: answer if isinstance(write, kind) and world.now < until else None


def warn(world):
    world.tell(warning(at=world.now))


@pytest.mark.parametrize("begin", [warn, World.scale_in])
@pytest.mark.parametrize("kind", [PatchNode, Release])
def test_a_cordon_or_release_that_fails_for_a_while_does_not_cost_the_replacement(begin, kind):
    world = starting_in(20 * SECOND)
    fail(world, kind, until=NOON + 12 * SECOND)

    begin(world)
    world.wait(MINUTE)

    assert world.times_of(Evict)[0] >= world.times_of(Release)[0] + 20


@pytest.mark.parametrize("owned", [World, World.of_karpenter])
def test_an_uncordon_by_hand_does_not_end_the_wait_for_a_replacement(owned):
    world = starting_in(DAY, owned=owned)
    world.tell(maintenance())
    world.wait(12 * MINUTE)

    world.node_changes(cordoned=False)
    world.wait(MINUTE)

    assert (world.shows, world.pod_names) == ({"cordoned"}, {"web-0"})


@pytest.mark.parametrize("take_over", [warn, World.scale_in])
@pytest.mark.parametrize("after_minutes", [3, 8, 9.8, 12])
def test_a_reason_that_takes_over_from_maintenance_gives_a_replacement_its_time(take_over, after_minutes):
    world = starting_in(DAY)
    world.tell(maintenance())
    world.wait(after_minutes * MINUTE)

    take_over(world)
    world.wait(80 * SECOND)
    assert (world.released, world.done(Evict)) == ({"web-0"}, [])

    world.wait(20 * MINUTE)
    assert (world.pod_names, world.done(DeletePod)) == (set(), [])


def test_a_warning_does_not_cut_short_the_wait_that_a_hook_began():
    world = starting_in(170 * SECOND)
    world.scale_in()
    world.wait(150 * SECOND)

    warn(world)
    world.wait(MINUTE)

    assert world.times_of(Evict)[0] > 170


def test_a_pod_that_came_late_for_maintenance_is_replaced_first_under_a_later_warning():
    late = a_deployment("web", spec={"tolerations": [{"operator": "Exists"}]}, created=NOON + MINUTE)
    world = World(pods=[a_pod("report", owner="Job")], workloads=late["workloads"])
    world.tell(maintenance())
    world.wait(MINUTE)
    world.add(*late["pods"])
    world.wait(10 * MINUTE)

    warn(world)
    world.wait(SECOND)

    assert world.released == {"web-0"}


def test_under_a_hook_a_pod_that_asks_not_to_be_disrupted_is_replaced_first_when_its_time_is_up():
    given = a_deployment("web", annotations={DO_NOT_DISRUPT: "true"})
    world = starting_in(20 * SECOND, given, hook_timeout="10m")

    world.scale_in()
    world.wait(12 * MINUTE)

    assert world.times_of(Release) == [600]
    assert (world.times_of(Evict)[0] >= 620, world.waiting_hooks) == (True, set())


@pytest.mark.parametrize("may_delete", [True, False])
def test_a_replaced_pod_that_is_still_held_keeps_a_hook_no_longer_than_any_other(may_delete):
    world = World(**a_deployment("web"), guarded=["web-0"], hook_timeout="2m", delete_at_deadline=may_delete)

    world.scale_in()
    world.wait(130 * SECOND)

    assert (world.waiting_hooks, world.released) == (set(), set())
    assert world.times_of(DeletePod) == [120] * may_delete


def test_a_release_that_keeps_failing_blocks_maintenance_until_the_lead_time_and_fails_no_message():
    world = World(**a_deployment("web"))
    fail(world, Release)

    world.tell(maintenance(due=NOON + HOUR + 20 * MINUTE))
    world.wait(19 * MINUTE)
    assert [one.pods for one in world.done(Blocked)] == [{"shop/web-0": "the webhook is down"}]
    assert (world.done(Evict), [redelivery for _, redelivery, _ in world.queue]) == ([], [None])

    world.wait(3 * MINUTE)
    assert world.pod_names == set()


@pytest.mark.parametrize(("starts_in", "gone_by"), [(11 * MINUTE, 12 * MINUTE), (DAY, 21 * MINUTE)])
def test_a_pod_that_cannot_be_given_back_is_still_evicted_when_it_may_go(starts_in, gone_by):
    world = starting_in(starts_in)
    fail(world, GiveBack, status=Status.REFUSED)

    world.tell(maintenance(due=NOON + HOUR + 20 * MINUTE))
    world.wait(gone_by - 90 * SECOND)
    assert world.pod_names == {"web-0"}

    world.wait(90 * SECOND)
    assert world.pod_names == set()


def test_a_replaced_pod_that_is_still_held_after_ten_minutes_is_given_back():
    world = World(**a_deployment("web"), guarded=["web-0"])

    world.tell(maintenance())
    world.wait(11 * MINUTE)

    assert world.times_of(GiveBack) == [601]
    assert world.node.mark.progress.blocked == {"shop/web-0": "PodDisruptionBudget guard"}


def test_a_pod_is_given_back_when_its_instance_outlives_the_warning():
    given = a_deployment("web", annotations={"nodetender.io/delete-at-deadline": "false"})
    world = starting_in(DAY, given, guarded=["web-0"])

    world.tell(warning())
    world.wait(8 * MINUTE)

    assert (world.released, world.node.cordoned) == (set(), False)


def test_a_pod_that_still_served_when_its_node_vanished_is_not_counted_as_evicted():
    given = a_deployment("web")
    world = starting_in(DAY, given | {"pods": [*given["pods"], a_pod("api")]})
    world.tell(warning())
    world.wait(30 * SECOND)

    world.node = None
    world.wait(MINUTE)

    assert [(one.result, one.evicted) for one in world.done(Finished)] == [("gone", 1)]


def test_a_blocked_drain_names_what_holds_it_now_and_says_when_a_hook_takes_over():
    world = starting_in(DAY)
    fail(world, Release, until=NOON + MINUTE)
    world.tell(maintenance())
    world.wait(17 * MINUTE)

    world.scale_in()

    stuck, ended = world.done(Blocked)
    assert (stuck.pods, ended.taken_over_by.kind) == ({"shop/web-0": NO_REPLACEMENT}, "hook")


def test_a_pod_is_given_back_when_the_mark_is_lost():
    world = starting_in(DAY)
    world.tell(maintenance())
    world.wait(MINUTE)

    world.node_changes(annotations={})
    world.wait(MINUTE)

    assert world.released == set()
