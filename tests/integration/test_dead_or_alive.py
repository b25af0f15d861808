"""Only what EC2 says now can fence or delete a Node."""

import json
from datetime import timedelta

import pytest

from nodetender_local import builders, events
from tests.integration.world import DRAINING, EXCLUSION, FENCE, FENCED, HOLD, MARK


def essentials(node):
    return node["spec"], node["metadata"].get("labels"), node["metadata"].get("annotations")


def test_a_stopped_node_is_kept_and_fenced_and_after_a_start_is_exactly_as_before(world):
    instance, node = world.plain_node(annotations={"team": "web"})
    node = world.cluster.patch(node, {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})

    world.change(instance, "stopping")
    assert world.state_of(node) == DRAINING
    world.change(instance, "stopped")
    world.wait(600)
    assert world.state_of(node) == FENCED
    assert not world.queued()

    world.change(instance, "pending")
    world.change(instance, "running")
    world.wait(600)

    assert essentials(world.cluster.get(node)) == essentials(node)
    assert not world.queued()


def test_somebody_elses_cordon_label_and_fence_outlast_our_undo(world):
    instance, node = world.plain_node(labels={EXCLUSION: ""})
    theirs = {"unschedulable": True, "taints": [{"key": FENCE, "value": "mine", "effect": "NoExecute"}]}
    node = world.cluster.patch(node, {"spec": theirs})

    world.change(instance, "stopped")
    assert "marked" in world.state_of(node)
    world.change(instance, "running")

    assert essentials(world.cluster.get(node)) == essentials(node)


def test_a_start_while_we_fence_is_noticed_without_an_event(world):
    instance, node = world.plain_node()
    world.change(instance, "stopped")

    world.set_state(instance, "running")
    world.wait(3)

    assert world.state_of(node) == set()


def test_an_instance_that_hibernates_is_never_fenced(world):
    instance = world.instance(hibernation=True)
    node = world.cluster.create(builders.node(instance))
    pod = world.pod(node)

    world.warn(instance, "hibernate")
    world.wait(5)
    world.change(instance, "stopped")
    world.wait(900)

    assert world.state_of(node) == {"cordoned", "marked"}
    assert world.is_untouched(pod)


def test_shutting_down_evicts_but_neither_fences_nor_deletes_until_terminated(world):
    instance, node = world.plain_node()
    pod = world.pod(node, controller="StatefulSet", finalizers=HOLD)

    world.change(instance, "shutting-down")
    world.wait(20)
    assert world.is_going(pod)
    assert world.state_of(node) == DRAINING

    world.change(instance, "terminated")
    assert world.state_of(node) == FENCED
    world.wait(7)
    assert world.state_of(node) is None


@pytest.mark.parametrize("detached", [True, False])
def test_a_dead_node_is_deleted_once_its_volumes_are_detached_or_after_two_minutes(world, detached):
    instance, node = world.plain_node()
    world.cluster.patch_status(node, {"volumesAttached": [{"name": "vol-1", "devicePath": ""}]})

    world.change(instance, "terminated")
    world.wait(10 if detached else 105)
    assert world.state_of(node) == FENCED
    if detached:
        world.cluster.patch_status(node, {"volumesAttached": None})
    world.wait(6 if detached else 21)

    assert world.state_of(node) is None


def test_a_claim_that_is_already_going_keeps_its_finalizer_and_its_dead_node_is_fenced(world):
    instance, claim, node = world.karpenter_node()
    world.pod(node, grace_seconds=6 * 3600)
    world.cluster.delete(claim)
    claim = world.cluster.get(claim)

    world.change(instance, "terminated")
    world.wait(300)

    assert world.state_of(node) == FENCED
    assert world.is_untouched(claim)
    assert not world.queued()


@pytest.mark.parametrize("state", ["stopping", "stopped", "shutting-down", "terminated"])
def test_a_node_claim_is_deleted_when_its_instance_goes_down(world, state):
    instance, claim, node = world.karpenter_node()

    world.change(instance, state)
    world.wait(10)

    assert world.is_going(claim)
    assert not world.is_going(node)
    assert ("fenced" in world.state_of(node)) == (state in ("stopped", "terminated"))


def test_a_control_plane_node_is_fenced_but_not_deleted(world):
    instance, node = world.plain_node(labels={"node-role.kubernetes.io/control-plane": ""})

    world.change(instance, "terminated")
    world.wait(300)

    assert world.state_of(node) == FENCED


@pytest.mark.parametrize("state", ["stopped", "terminated"])
def test_an_event_that_ec2_does_not_bear_out_harms_nothing_and_is_dropped(world, state):
    instance, claim, node = world.karpenter_node()

    world.send(events.state_change(instance.id, state, time=world.now() - timedelta(seconds=90)))
    assert world.queued()
    world.wait(40)

    assert world.is_untouched(node)
    assert world.is_untouched(claim)
    assert not world.queued()


def test_an_event_that_is_ahead_of_ec2_is_acted_on_when_ec2_catches_up(world):
    instance, node = world.plain_node()
    world.send(events.state_change(instance.id, "stopped"))
    world.wait(20)

    world.set_state(instance, "stopped")
    world.wait(10)

    assert world.state_of(node) == FENCED


def test_a_terminated_event_is_believed_when_ec2_has_forgotten_the_instance(world):
    instance, node = world.plain_node(since=world.now() - timedelta(days=1))
    world.ec2.forget(instance.id)

    world.send(events.state_change(instance.id, "terminated", time=world.now() - timedelta(hours=3)))
    world.wait(5)

    assert world.state_of(node) is None


def test_an_error_from_ec2_is_no_evidence(world):
    instance, node = world.plain_node()

    with world.aws.failing("ec2:DescribeInstances", "UnauthorizedOperation", 403):
        world.change(instance, "terminated")
        world.wait(10)
        assert world.is_untouched(node)
    world.wait(30)

    assert world.state_of(node) is None


def test_an_old_warning_for_a_running_instance_changes_nothing(world):
    instance, claim, node = world.karpenter_node()

    world.send(events.spot_warning(instance.id, time=world.now() - timedelta(minutes=3)))

    assert world.is_untouched(node)
    assert world.is_untouched(claim)


def test_a_warned_instance_that_still_runs_five_minutes_past_its_deadline_is_undone(world):
    instance, node = world.plain_node()
    world.warn(instance)

    world.wait(410)
    assert world.state_of(node) == DRAINING
    world.wait(15)

    assert world.state_of(node) == set()
    assert not world.queued()


@pytest.mark.parametrize("mark", ["{", "{}", json.dumps({"version": 2, "added": ["cordon"]})])
def test_an_unreadable_mark_is_reported_and_left_but_a_live_warning_still_drains(world, mark):
    instance, node = world.plain_node(annotations={MARK: mark})
    node = world.cluster.patch(node, {"spec": {"unschedulable": True}})
    pod = world.pod(node)

    world.change(instance, "running")
    assert world.sweep() == 0
    assert world.is_untouched(node)
    assert "MarkUnreadable" in world.event_reasons(node)
    assert world.count("DamagedMarks") == 2

    world.warn(instance)
    world.wait(900)

    assert world.is_going(pod)
    assert world.cluster.get(node)["metadata"]["annotations"][MARK] == mark
    assert "cordoned" in world.state_of(node)
    assert not world.queued()
    assert not world.failed


@pytest.mark.parametrize("container", ["warm", "cold"])
def test_a_copy_of_a_warning_that_comes_after_a_restart_is_void(world, container):
    instance, claim, node = world.karpenter_node()
    warning = events.spot_warning(instance.id, "stop", time=world.now())
    world.send(events.rebalance(instance.id))
    world.skip(30)
    world.set_state(instance, "stopped")
    world.set_state(instance, "running")
    if container == "cold":
        world.consumer = world.new_container()

    world.send(warning)
    world.wait(15)
    assert all(map(world.is_untouched, (claim, node)))

    world.warn(instance)
    assert world.is_going(claim)
