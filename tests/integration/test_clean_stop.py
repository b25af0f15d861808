"""A pod gets the grace that it asks for, a Job its retry, and work that may finish its time."""

import pytest

from nodetender_local import builders, events
from nodetender_local.kube.client import has_condition
from nodetender_local.waiting import wait_for
from tests.equipment.webhooks import denial, webhook
from tests.integration.workloads import DAY, DO_NOT_DISRUPT

NOT_SAFE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
KEEPS_IT_RUNNING = ("nodetender", "other")  # or the fence would end the pods that stay
DB = {"app": "db"}


def held_pod(apps, node, grace=30, **options):
    pod = apps.lingering_pod(node, labels=DB, grace_seconds=grace, **options)
    apps.guard("db", minAvailable=1)
    return pod


def test_a_guarded_job_is_retried_after_a_spot_reclaim(world, apps):
    instance, _ = apps.node()
    job, pod = apps.job("train")
    apps.guard("train", minAvailable=1)

    world.warn(instance)
    world.wait(90)

    assert apps.times("DELETE", pod) == 1
    wait_for(lambda: not world.cluster.find(pod), "the Job to judge its pod")
    assert not world.cluster.get(job)["status"].get("failed")
    assert not has_condition(world.cluster.get(job), "FailureTarget")


@pytest.mark.parametrize(("asks", "at", "gets"), [(90, 60, 55), (300, 60, 55), (45, 70, 45), (25, 90, 25)])
def test_a_guarded_pod_gets_all_the_grace_that_is_left_after_half_the_notice(world, apps, asks, at, gets):
    instance, node = apps.node()
    pod = held_pod(apps, node, asks)

    world.warn(instance)
    world.wait(at - 2)
    assert apps.grace_of(pod) is None
    world.wait(3)

    assert apps.grace_of(pod) in (gets - 1, gets)


def test_a_pod_that_we_delete_is_told_why(world, apps):
    instance, node = apps.node()
    pod = held_pod(apps, node)

    world.warn(instance)
    world.wait(95)

    assert has_condition(world.cluster.get(pod), "DisruptionTarget")
    about = f"fieldSelector=involvedObject.uid={pod['metadata']['uid']}"
    [event] = world.cluster.items(f"/api/v1/namespaces/{world.namespace}/events?{about}")
    assert "Spot" in event["message"]


def test_a_refused_condition_and_event_do_not_hold_up_the_delete(world, apps):
    instance, node = apps.node()
    pod = held_pod(apps, node)

    with webhook(world.cluster, lambda _: denial(), ("pods/status", "UPDATE"), ("events", "CREATE")):
        world.warn(instance)
        world.wait(86)

    assert apps.grace_of(pod) in (29, 30)


def test_from_the_hooks_timeout_brokers_stop_one_after_another_with_their_full_grace(world, apps):
    world.configure(policy={"hook_timeout": "1m"})
    (first, one), (second, other) = apps.node(), apps.node()
    brokers = [apps.lingering_pod(node, labels=DB, grace_seconds=300) for node in (one, one, other)]
    apps.guard("db", minAvailable=3)

    world.scale_in(first, second)
    world.wait(50)
    assert not any(map(apps.grace_of, brokers))
    while brokers:
        world.wait(25)
        [stopping] = filter(apps.grace_of, brokers)
        assert apps.grace_of(stopping) == 300
        assert not world.hook_of(first if stopping["spec"]["nodeName"] == first.dns_name else second).result
        apps.let_stop(stopping)
        brokers.remove(stopping)
    world.wait(10)

    assert [world.hook_of(instance).result for instance in (first, second)] == ["CONTINUE"] * 2


def test_a_pod_that_never_stops_holds_the_hook_for_at_most_an_hour_more(world, apps):
    world.configure(policy={"hook_timeout": "1m"})
    instance, node = apps.node()
    pod = held_pod(apps, node, 2 * 3600)

    world.scale_in(instance)
    world.wait(75)
    assert 3000 < apps.grace_of(pod) <= 3600
    world.skip(3500)
    world.wait(10)
    assert not world.hook_of(instance).result
    world.wait(90)

    assert world.hook_of(instance).result == "CONTINUE"


def test_a_warning_cuts_a_hooks_queue_of_pods_short(world, apps):
    world.configure(policy={"hook_timeout": "30s"})
    instance, node = apps.node()
    brokers = [apps.lingering_pod(node, labels=DB, grace_seconds=300) for _ in range(2)]
    apps.guard("db", minAvailable=2)
    world.scale_in(instance)
    world.wait(40)
    [waiting] = [pod for pod in brokers if not apps.grace_of(pod)]

    world.warn(instance)
    world.wait(65)

    assert 50 <= apps.grace_of(waiting) <= 55


@pytest.mark.parametrize("reason", ["warning", "hook"])
def test_a_pod_can_opt_out_of_the_delete_at_the_deadline(world, apps, reason):
    world.configure(policy={"hook_timeout": "1m"})
    instance, node = apps.node()
    pod = held_pod(apps, node, annotations={"nodetender.io/delete-at-deadline": "false"})

    world.warn(instance) if reason == "warning" else world.scale_in(instance, hooks=KEEPS_IT_RUNNING)
    world.wait(125)

    assert apps.grace_of(pod) is None
    assert reason == "warning" or world.hook_of(instance).result == "CONTINUE"


def test_a_pod_of_the_highest_priority_goes_last_and_one_that_cluster_api_skips_stays(world, apps):
    name = builders.unique("highest")
    world.cluster.create(builders.manifest("scheduling.k8s.io/v1", "PriorityClass", name) | {"value": 10**9})
    instance, node = apps.node()
    ordinary, last = apps.lingering_pod(node), world.pod(node, spec={"priorityClassName": name})
    skipped = world.pod(node, labels={"cluster.x-k8s.io/drain": "skip"})

    world.scale_in(instance, hooks=KEEPS_IT_RUNNING)
    world.wait(15)
    assert (world.is_going(ordinary), world.is_going(last)) == (True, False)
    apps.let_stop(ordinary)
    world.wait(30)

    assert (world.is_going(last), world.is_untouched(skipped)) == (True, True)
    assert world.hook_of(instance).result == "CONTINUE"


@pytest.mark.parametrize("detaches", [True, False])
def test_the_hook_waits_for_the_volumes_to_detach_or_for_two_minutes(world, apps, detaches):
    instance, node = apps.node()
    world.pod(node)
    world.cluster.patch_status(node, {"volumesAttached": [{"name": "vol-1", "devicePath": ""}]})

    world.scale_in(instance)
    world.wait(60 if detaches else 115)
    assert not world.hook_of(instance).result
    if detaches:
        world.cluster.patch_status(node, {"volumesAttached": None})
    world.wait(25)

    assert world.hook_of(instance).result == "CONTINUE"


def test_the_load_balancers_get_time_even_when_an_empty_node_is_scaled_in(world, apps):
    instance, node = apps.node()

    world.scale_in(instance)
    world.wait(25)
    assert ("excluded" in world.state_of(node), world.hook_of(instance).result) == (True, None)
    world.wait(12)

    assert world.hook_of(instance).result == "CONTINUE"


def test_with_no_deadline_a_node_leaves_the_load_balancers_only_when_its_pods_have(world, apps):
    instance, node = apps.node()
    ingress = world.guarded_pod(node, "ingress")

    apps.retire(instance)
    apps.later(DAY)
    assert world.state_of(node) == {"cordoned", "marked"}
    world.cluster.delete(ingress)
    world.wait(65)

    assert world.state_of(node) == {"cordoned", "excluded", "marked"}


def test_a_pod_that_tolerates_the_fence_stays_and_the_outcome_names_it(world, apps):
    instance, node = apps.node()
    pod = world.pod(node, "stubborn", spec={"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]})
    world.not_ready(node)

    world.change(instance, "stopped")
    world.wait(10)

    assert not world.is_going(pod)
    [outcome] = world.logged("outcome")
    assert f"{world.namespace}/stubborn" in str(outcome)


def work_that_may_finish(world, apps, node):
    annotated = [world.pod(node, annotations=one) for one in (NOT_SAFE, {DO_NOT_DISRUPT: "true"})]
    return [apps.job("train")[1], world.pod(node, controller=None), *annotated]


def test_under_a_retirement_work_runs_on_until_the_lead_time(world, apps):
    instance, node = apps.node()
    work, other = work_that_may_finish(world, apps, node), world.pod(node)

    apps.retire(instance)
    world.wait(10)
    assert ("cordoned" in world.state_of(node), world.is_going(other)) == (True, True)
    apps.later(14 * DAY - 3700)
    assert not any(map(world.is_going, work))
    apps.later(200)

    assert all(map(world.is_going, work))


def test_a_claims_delete_waits_until_the_job_has_finished(world, apps):
    instance, claim, node = apps.karpenter_node()
    _, pod = apps.job("train")

    apps.retire(instance)
    apps.later(DAY)
    assert ("cordoned" in world.state_of(node), world.is_going(claim), world.is_going(pod)) == (
        True,
        False,
        False,
    )
    world.cluster.patch_status(pod, {"phase": "Succeeded"})
    apps.later(600)

    assert world.is_going(claim)


def test_a_reboot_ends_work_at_the_lead_time_but_leaves_a_bare_pod(world, apps):
    instance, node = apps.node()
    work = work_that_may_finish(world, apps, node)

    apps.retire(instance, code=events.REBOOT)
    apps.later(14 * DAY - 3500)

    assert list(map(world.is_going, work)) == [True, False, True, True]


def test_a_rebalance_leaves_work_alone(world, apps):
    world.configure(policy={"rebalance": "drain"})
    instance, node = apps.node()
    work, other = work_that_may_finish(world, apps, node), world.pod(node)
    world.skip(3600)

    world.send(events.rebalance(instance.id, time=world.now()))
    world.wait(10)
    apps.later(1700)

    assert (any(map(world.is_going, work)), world.is_going(other)) == (False, True)


def test_under_a_hook_annotated_pods_have_until_its_timeout(world, apps):
    world.configure(policy={"hook_timeout": "2m"})
    instance, node = apps.node()
    work = work_that_may_finish(world, apps, node)

    world.scale_in(instance)
    world.wait(110)
    assert list(map(world.is_going, work)) == [True, True, False, False]
    world.wait(25)

    assert all(map(world.is_going, work))


def test_a_warning_tells_all_work_at_once(world, apps):
    instance, node = apps.node()
    work = work_that_may_finish(world, apps, node)

    world.warn(instance)
    world.wait(3)

    assert all(map(world.is_going, work))
