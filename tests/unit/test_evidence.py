"""What counts as a reason to act."""

import pytest

from nodetender.core.model.actions import Complete, Evict
from nodetender.core.model.mark import ANNOTATION, Mark
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Condition, instance_id_in
from nodetender.core.model.observed import NoInstance
from tests.unit.builders import (
    DAY,
    HOOK,
    HOUR,
    INSTANCE,
    MINUTE,
    NOON,
    SECOND,
    a_node,
    a_pod,
    hook,
    maintenance,
    state_change,
    warning,
)
from tests.unit.world import World

MISSING = Notice(kind="missing", time=NOON)


def keep_reporting(world):
    world.kubelet_reports_until = NOON + DAY


@pytest.mark.parametrize("answer", NoInstance)
def test_a_warning_before_its_deadline_needs_no_word_from_ec2(answer):
    world = World(pods=[a_pod("web")])
    world.instance = answer

    decision = world.tell(warning())
    world.wait(5 * SECOND)

    assert decision.evidence == "a live notice"
    assert world.pod_names == set()


def test_a_warning_past_its_deadline_leaves_a_running_instance_alone():
    assert World().tell(warning(at=NOON - 3 * MINUTE)).actions == ()


def test_a_warning_past_its_deadline_is_a_reason_to_look_at_the_state():
    world = World()
    world.becomes("stopped")

    world.tell(warning(at=NOON - 3 * MINUTE))

    assert [reason.kind for reason in world.node.mark.reasons] == ["stopped"]


def test_a_live_warning_ends_when_a_later_start_is_witnessed():
    world = World()
    world.tell(warning())
    world.wait(30 * SECOND)
    world.becomes("stopped")
    world.becomes("running")

    world.tell(state_change("running", world.now))

    assert world.node == a_node()


def test_a_late_event_of_an_earlier_start_does_not_end_a_live_warning():
    world = World(a_node(created=NOON))  # as new as the launch, so it is no sign of a restart
    world.becomes("stopped")
    world.becomes("running")
    world.tell(warning(at=NOON - 10 * SECOND))

    world.tell(state_change("running", NOON - DAY))

    assert world.node.cordoned


@pytest.mark.parametrize("state", ["stopping", "stopped", "shutting-down", "terminated"])
def test_an_old_state_change_that_ec2_contradicts_is_stale(state):
    world = World()

    assert world.tell(state_change(state, NOON - 2 * MINUTE)).actions == ()
    assert world.queue == []


def test_a_recent_state_change_is_looked_at_again_until_ec2_agrees():
    world = World()
    world.tell(state_change("stopped"))
    world.wait(MINUTE)
    assert world.shows == set()

    world.becomes("stopped")
    world.wait(5 * SECOND)

    assert "fenced" in world.shows


def test_a_state_change_that_ec2_never_bears_out_is_dropped_after_two_minutes():
    world = World()

    world.tell(state_change("terminated"))
    world.wait(2 * MINUTE)

    assert (world.history, world.queue) == ([], [])


def test_the_state_that_ec2_gives_now_decides():
    world = World()
    world.becomes("terminated")

    world.tell(state_change("running"))
    world.wait(5 * SECOND)

    assert world.shows == {"node deleted"}


@pytest.mark.parametrize("state", ["stopped", "terminated"])
def test_no_fence_stands_while_ec2_says_running_even_if_that_may_be_stale(state):
    world = World()
    world.becomes(state)
    truth = world.instance
    world.tell(state_change(state))

    world.instance = World().instance
    if state == "terminated":  # which is final, so only a copy of the event has EC2 asked again
        world.tell(state_change(state))
    world.wait(10 * SECOND)
    assert world.shows == {"cordoned"}

    world.instance = truth
    world.wait(10 * SECOND)
    assert world.shows & {"fenced", "node deleted"}
    assert world.reports == ["started", "fenced"]


@pytest.mark.parametrize(("state", "expected"), [("terminated", {"node deleted"}), ("stopped", set())])
def test_an_unlisted_instance_is_gone_only_after_a_terminated_event(state, expected):
    world = World()
    world.instance = NoInstance.ABSENT

    world.tell(state_change(state, NOON - HOUR))
    world.wait(5 * SECOND)

    assert world.shows == expected


@pytest.mark.parametrize(
    ("node", "gone"),
    [
        (a_node(silent_since=NOON - 9 * DAY), True),
        (a_node(silent_since=NOON - 10 * MINUTE), True),
        (a_node(silent_since=NOON - DAY, zone="eu-west-1-ham-1a"), True),
        (
            a_node(silent_since=NOON - DAY, zone="", labels={"topology.kubernetes.io/zone": "eu-west-1b"}),
            True,
        ),
        (a_node(), False),
        (a_node(silent_since=NOON - 9 * MINUTE), False),
        (a_node(silent_since=NOON - DAY, zone="eu-west-2a"), False),
        (a_node(silent_since=NOON - DAY, zone="eu-west-10a"), False),
        (a_node(silent_since=NOON - DAY, zone=""), False),
    ],
)
def test_with_no_event_an_unlisted_instance_is_gone_only_if_long_silent_and_in_our_region(node, gone):
    world = World(node)
    world.instance = NoInstance.ABSENT

    world.tell(MISSING)
    world.wait(5 * SECOND)

    assert world.shows == ({"node deleted"} if gone else set())


def test_an_unlisted_instance_may_live_in_another_account():
    world = World(a_node(silent_since=NOON - DAY))
    world.instance, world.home_region = NoInstance.ABSENT, None

    assert world.tell(MISSING).actions == ()


def test_no_answer_from_ec2_is_no_evidence():
    world = World(a_node(silent_since=NOON - DAY))
    world.instance = NoInstance.UNKNOWN

    assert world.tell(MISSING, state_change("terminated")).actions == ()


def test_no_answer_from_ec2_undoes_nothing():
    world = World()
    world.becomes("stopped")
    world.tell(state_change("stopped"))

    world.instance = NoInstance.UNKNOWN
    world.tell(state_change("running"))

    assert "fenced" in world.shows


def test_a_hook_still_finishes_when_the_node_vanishes():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.scale_in()
    world.wait(10 * SECOND)

    world.node = None
    world.wait(5 * SECOND)

    assert world.done(Complete)
    assert (world.reports, world.queue) == (["started", "gone"], [])


def test_maintenance_that_ec2_lists_as_cancelled_is_not_revived_by_a_late_event():
    world = World(pods=[a_pod("web")])
    world.scheduled = (maintenance(id="instance-event-1", over=True),)

    world.tell(maintenance(at=NOON - HOUR))
    world.wait(MINUTE)

    assert not world.done(Evict)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("sent_apart", [HOUR, 0 * SECOND])
def test_the_newest_date_of_a_maintenance_holds_in_either_order(order, sent_apart):
    world = World()
    first = maintenance("reboot", NOON + 2 * DAY, at=NOON - sent_apart)
    update = maintenance("reboot", NOON + 9 * DAY)

    for notice in [first, update][::order]:
        world.tell(notice)

    assert world.node.mark.reasons == (update,)


@pytest.mark.parametrize(
    ("provider_id", "expected"),
    [
        (f"aws:///eu-west-1a/{INSTANCE}", INSTANCE),
        (f"aws:////{INSTANCE}", INSTANCE),
        (f"aws://eu-west-1a/{INSTANCE}", INSTANCE),
        (f"aws:///eu-west-1a/extra/{INSTANCE}", INSTANCE),
        (INSTANCE, INSTANCE),
        ("aws:///eu-west-1a/i-0a1b2c3d", "i-0a1b2c3d"),
        (f"aws:///eu-west-1a/{INSTANCE}0", None),
        (f"aws:///eu-west-1a/{INSTANCE}\n", None),
        ("aws:///eu-west-1a/0a1b/fargate-ip-10-0-0-1", None),
        (f"eks-hybrid:///eu-west-1/prod/{INSTANCE}", None),
        (f"aws:///euw1-az1/sagemaker/cluster/hyperpod-abc-{INSTANCE}", None),
        ("metal://r4", None),
        ("", None),
        (None, None),
    ],
)
def test_only_an_ec2_provider_id_names_an_instance(provider_id, expected):
    assert instance_id_in(provider_id) == expected


@pytest.mark.parametrize("earlier", [None, warning(), hook(), maintenance()])
@pytest.mark.parametrize("state", ["stopped", "terminated"])
@pytest.mark.parametrize("told", ["at once", "late", "never"])
def test_a_node_that_another_machine_took_over_is_left_to_it(earlier, state, told):
    world = World(a_node(labels={"node-role.kubernetes.io/control-plane": ""} if told == "at once" else {}))
    world.waiting_hooks.add(HOOK)
    if earlier:
        world.tell(earlier)
    world.wait(2 * MINUTE)
    world.waiting_hooks.clear()
    world.becomes(state)
    world.node_turns(ready=False)
    event = state_change(state, world.now)
    if told == "at once":
        world.tell(event)
        world.wait(MINUTE)
        assert "fenced" in world.shows

    world.now += 3 * MINUTE
    world.node_turns(ready=True)
    keep_reporting(world)
    world.now += MINUTE
    if told == "late":
        world.tell(event)
    world.wait(3 * MINUTE, sweeping=True)
    world.wait(30 * MINUTE)

    assert (world.shows, world.lease.slots, world.queue) == (set(), set(), [])
    assert bool(world.node.mark) is (state == "stopped")
    assert not world.node.mark or world.sweep() == []  # a Ready Node with no mark is no suspect


@pytest.mark.parametrize("fenced_first", [True, False])
@pytest.mark.parametrize("hook_told", [True, False])
def test_a_node_that_was_taken_over_outlives_its_stopped_instance(fenced_first, hook_told):
    world = World(pods=[a_pod("web")])
    world.becomes("stopped")
    world.node_turns(ready=False)
    if fenced_first:
        world.tell(state_change("stopped"))
    world.wait(5 * MINUTE)
    world.node_turns(ready=True)
    keep_reporting(world)
    world.tell(state_change("stopped"))
    world.wait(HOUR, sweeping=True)

    world.scale_in() if hook_told else world.waiting_hooks.add(HOOK)
    world.wait(2 * MINUTE, sweeping=True)
    assert not world.waiting_hooks
    for state in ("shutting-down", "terminated", "terminated"):
        world.becomes(state)
        world.tell(state_change(state, world.now))
        world.wait(5 * MINUTE, sweeping=True)

    assert (world.shows, world.queue) == (set(), [])
    assert "another machine" in world.node.mark.says


@pytest.mark.parametrize(("going", "gone"), [("stopping", "stopped"), ("shutting-down", "terminated")])
@pytest.mark.parametrize("seen_first_by", ["its event", "the earlier event", "a follow-up", "the sweep"])
def test_a_dead_node_that_turned_ready_long_before_is_never_undone(going, gone, seen_first_by):
    world = World(pods=[a_pod("db")], guarded=["db"])
    world.node_turns(ready=False)
    world.node_turns(ready=True)
    world.now += 10 * MINUTE
    if seen_first_by == "a follow-up":
        world.becomes(going)
        world.tell(state_change(going, world.now))
    elif seen_first_by == "the sweep":
        world.tell(maintenance(at=world.now))

    world.becomes(gone)
    if seen_first_by == "the earlier event":
        world.tell(state_change(going, world.now))
    elif seen_first_by == "the sweep":
        world.sweep()
    world.wait(10 * SECOND)
    world.tell(state_change(gone, world.now))
    world.wait(MINUTE)

    assert ("fenced" if gone == "stopped" else "node deleted") in world.shows
    assert "Uncordoned" not in world.events


def test_a_second_warning_counts_when_the_instance_outlived_the_first():
    world = World()
    world.tell(warning())
    world.wait(6 * MINUTE)
    world.add(a_pod("late"))

    world.tell(warning(at=world.now))
    world.wait(2 * MINUTE)

    assert world.shows == {"cordoned", "excluded", "evicted"}


@pytest.mark.parametrize("may_read_the_lease", [True, False])
def test_a_drained_node_stays_cordoned_when_the_sweep_sees_its_stop_first(may_read_the_lease):
    world = World()
    world.kubelet_reports_until = NOON + 10 * MINUTE
    world.may_read_kubelet_lease = may_read_the_lease
    world.tell(maintenance())
    world.wait(10 * MINUTE)
    world.becomes("stopped")

    world.sweep()
    world.wait(10 * SECOND)
    assert world.shows == {"cordoned", "excluded"}

    world.wait(35 * SECOND)
    world.node_turns(ready=False)
    world.wait(10 * SECOND)
    assert "fenced" in world.shows
    assert world.reports == ["started", "drained"]


def test_a_kubelets_clock_does_not_delay_the_fence():
    world = World()
    world.kubelet_reports_until = NOON
    world.node_changes(conditions=(Condition(type="Ready", status="True", since=NOON + 10 * MINUTE),))
    world.becomes("stopped")

    world.tell(state_change("stopped"))

    assert "fenced" in world.shows


@pytest.mark.parametrize("may_read_the_lease", [True, False])
def test_the_fence_is_lifted_for_a_machine_that_takes_over_within_a_minute(may_read_the_lease):
    world = World()
    world.kubelet_reports_until, world.may_read_kubelet_lease = NOON, may_read_the_lease
    world.becomes("stopped")
    world.tell(state_change("stopped"))
    assert ("fenced" in world.shows) is may_read_the_lease

    world.wait(45 * SECOND)
    keep_reporting(world)
    world.wait(3 * MINUTE, sweeping=True)

    assert world.shows == set()


def test_a_second_stop_is_no_takeover_even_if_the_start_between_was_missed():
    world = World()
    world.kubelet_reports_until = NOON
    world.becomes("stopped")
    world.tell(state_change("stopped"))
    world.wait(MINUTE)

    world.becomes("running")
    world.kubelet_reports_until = world.now + 40 * SECOND
    world.wait(45 * SECOND)
    world.becomes("stopped")
    world.tell(state_change("stopped", world.now))
    world.wait(MINUTE)

    assert "fenced" in world.shows


def test_a_mark_that_a_kubelet_forged_gets_no_node_fenced_or_deleted_while_ec2_is_silent():
    forged = Mark(version=1, instance_id=INSTANCE, reasons=(warning(), state_change("terminated")))
    world = World(a_node(annotations={ANNOTATION: forged.to_json()}))
    world.instance = NoInstance.UNKNOWN

    world.tell(warning())
    world.wait(MINUTE)

    assert not world.shows & {"fenced", "node deleted"}


def test_a_warning_outlasts_its_nodes_absence_while_ec2_is_silent():
    world = World(pods=[a_pod("api")], guarded=["api"])
    world.instance = NoInstance.UNKNOWN
    world.tell(warning())

    world.node = None
    world.wait(20 * SECOND)
    world.node = a_node()
    world.wait(90 * SECOND)

    assert world.pod_names == set()
