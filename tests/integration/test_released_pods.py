"""A released pod has no owner to end it, so whatever happens, we end it or give it back."""

import pytest

from nodetender_local import events
from nodetender_local.kube.client import path_of
from nodetender_local.waiting import wait_for
from tests.integration.saboteur import Fault, Saboteur, faults_in
from tests.integration.test_modes import set_paused
from tests.integration.workloads import DAY, DO_NOT_DISRUPT
from tests.integration.world import MARK, tidy


@pytest.fixture
def retiring(world, apps):
    """A Node whose only pod is released, with no room for another. Gives both, and the cancellation."""
    instance, node = apps.node()
    [pod] = apps.run("web")
    cancel = apps.retire(instance)
    world.wait(5)
    assert apps.state_of(pod) == "released"
    return node, pod, cancel


@pytest.mark.parametrize("fate", ["deleted", "scaled to zero", "superseded"])
def test_a_released_pod_is_ended_when_its_deployment_is(world, apps, retiring, fate):
    _, pod, _ = retiring

    if fate == "deleted":
        apps.uninstall("web")
    elif fate == "scaled to zero":
        apps.change("web", {"replicas": 0})
    else:
        apps.change("web", {"template": {"metadata": {"labels": {"v": "2"}, "annotations": None}}})
        apps.node()
        wait_for(lambda: apps.deployment("web")["status"].get("availableReplicas"), "the rollout")
        wait_for(lambda: apps.deployment("web")["status"]["replicas"] == 1, "the rollout's end")
    world.wait(35)

    assert apps.state_of(pod) == "told to stop"


def test_a_pod_whose_deployment_is_gone_is_ended_even_past_its_pdb_and_at_an_undo(world, apps, retiring):
    _, pod, cancel = retiring
    apps.guard("web", minAvailable=1)
    apps.uninstall("web")

    cancel()
    world.wait(35)

    assert apps.state_of(pod) == "told to stop"


def test_a_pod_whose_replica_set_outlives_its_deployment_still_waits_for_its_replacement(
    world, apps, retiring
):
    _, pod, _ = retiring
    deployment = world.cluster.delete(apps.deployment("web"), propagationPolicy="Orphan")
    wait_for(lambda: not world.cluster.find(deployment), "the garbage collector")

    world.wait(35)
    assert apps.state_of(pod) == "released"
    apps.node()
    apps.start("web")
    world.wait(35)

    assert apps.state_of(pod) == "told to stop"


def test_when_a_quota_refuses_the_replacement_the_pod_is_drained_as_any_other(world, apps):
    instance, _ = apps.node()
    [free], [guarded] = apps.run("web"), apps.run("db")
    apps.guard("db", minAvailable=1)
    apps.refuse_new_pods()

    world.warn(instance)
    world.wait(5)
    assert apps.state_of(free) == "released"
    world.wait(20)
    for _ in range(4):
        assert (apps.state_of(free), apps.state_of(guarded)) == ("told to stop", "owned")
        world.wait(13)
    world.wait(13)

    assert apps.state_of(guarded) == "told to stop"
    assert apps.times("PATCH", guarded) == 2


def test_an_undo_gives_the_pod_back_before_the_uncordon(world, apps, retiring):
    node, pod, cancel = retiring
    world.requests.clear()

    cancel()
    world.wait(5)

    assert (apps.state_of(pod), world.state_of(node)) == ("owned", set())
    assert [one["metadata"]["name"] for one in apps.pods("web")] == [pod["metadata"]["name"]]
    patched = [path for method, path in world.writes() if method == "PATCH"]
    assert patched[0] == path_of(pod)


def test_after_a_crash_just_after_the_release_the_pod_is_its_replica_sets_again(world, apps):
    instance, node = apps.node()
    [pod] = apps.run("web")
    saboteur = Saboteur(world)
    saboteur.arm(Fault("PATCH pods", 0, crash=True, after=True))
    cancel = apps.retire(instance)
    world.wait(5)
    assert saboteur.struck

    cancel()
    world.wait(45)

    assert (apps.state_of(pod), world.state_of(node)) == ("owned", set())


def test_a_pause_gives_the_pod_back(world, apps, retiring):
    _, pod, _ = retiring

    set_paused(world, True)
    world.wait(35)

    assert apps.state_of(pod) == "owned"


@pytest.mark.parametrize(
    "annotations",
    [{MARK: None}, {MARK: "{"}, {"nodetender.io/ignore": "true"}],
    ids=["lost", "damaged", "ignored"],
)
def test_the_sweep_has_the_pod_given_back_when_its_follow_up_is_lost_and_the_mark_is(
    world, apps, retiring, annotations
):
    node, pod, _ = retiring
    world.cluster.patch(node, {"metadata": {"annotations": annotations}})
    world.ec2.scheduled_events.clear()
    for mapping in (world.stack.warnings, world.stack.changes):
        mapping.queue.purge()

    apps.later(660)

    assert apps.state_of(pod) == "owned"


def test_maintenance_gives_the_pod_back_after_ten_minutes_and_tries_again_later(world, apps, retiring):
    _, pod, _ = retiring

    apps.later(580)
    assert apps.state_of(pod) == "released"
    world.wait(60)
    assert apps.state_of(pod) == "owned"
    apps.node()
    apps.later(2 * 3600)
    assert apps.state_of(pod) == "released"
    apps.start("web")
    world.wait(35)

    assert apps.state_of(pod) == "told to stop"


def test_maintenance_evicts_the_pod_regardless_from_the_lead_time(world, apps, retiring):
    _, pod, _ = retiring

    apps.later(14 * DAY - 3700)
    assert apps.state_of(pod) != "told to stop"
    apps.later(200)

    assert apps.state_of(pod) == "told to stop"


def test_a_rebalance_never_evicts_a_pod_that_has_no_replacement(world, apps):
    world.configure(policy={"rebalance": "drain"})
    instance, node = apps.node()
    [pod] = apps.run("web")
    world.skip(3600)

    world.send(events.rebalance(instance.id, time=world.now()))
    world.wait(5)
    assert apps.state_of(pod) == "released"
    for _ in range(3):
        apps.later(620)

    assert (apps.state_of(pod), world.state_of(node)) == ("owned", set())


@pytest.mark.parametrize("annotations", [{}, {DO_NOT_DISRUPT: "true"}], ids=["ours", "theirs"])
def test_on_karpenters_node_only_our_do_not_disrupt_goes_when_the_pod_is_given_back(world, apps, annotations):
    instance, _, _ = apps.karpenter_node()
    [pod] = apps.run("web", annotations=annotations)
    world.warn(instance)
    world.wait(3)
    assert apps.state_of(pod) == "released"

    set_paused(world, True)
    world.wait(10)

    assert apps.state_of(pod) == "owned"


def recover(world):
    """A crashed invocation's messages come back after 30 s."""
    world.wait(2)
    world.skip(30)
    world.wait(3)


def replaced_under_a_warning(world, apps):
    instance, _ = apps.node()
    [pod] = apps.run("web")
    apps.node()
    world.warn(instance)
    recover(world)
    apps.start("web")
    recover(world)
    return apps.state_of(pod)


def given_back_at_an_undo(world, apps):
    instance, node = apps.node()
    [pod] = apps.run("web")
    cancel = apps.retire(instance)
    recover(world)
    before = apps.state_of(pod)
    cancel()
    recover(world)
    return before, apps.state_of(pod), world.state_of(node)


ENDS = {replaced_under_a_warning: "told to stop", given_back_at_an_undo: ("released", "owned", set())}


@pytest.mark.parametrize("flow", ENDS, ids=lambda flow: flow.__name__)
def test_a_fault_at_any_call_leaves_no_pod_without_an_owner(world, apps, flow):
    world.configure(clusters=[world.cluster.name])
    saboteur = Saboteur(world)

    def run(fault):
        apps.remove()
        tidy(world.stack)
        saboteur.arm(fault)
        end = flow(world, apps)
        assert not fault or fault.skip or saboteur.struck, f"{fault} never happened"
        return end

    assert run(None) == ENDS[flow]
    ends = {fault: run(fault) for fault in list(faults_in(saboteur.invocations))}

    assert {fault: end for fault, end in ends.items() if end != ENDS[flow]} == {}
