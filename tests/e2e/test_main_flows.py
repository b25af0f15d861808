"""From the event bus, through the stack's rules and queues and the real bundle, to a real API server."""

import pytest

from nodetender_local import builders, events
from nodetender_local.kube.client import has_condition
from nodetender_local.waiting import wait_for
from tests.integration.world import tidy


@pytest.fixture
def stack_in_use(stack):
    tidy(stack)
    with stack.pollers:
        yield stack
    tidy(stack)


def join(stack, cluster):
    instance = stack.aws.ec2.launch(cluster.name)
    return instance, cluster.create(builders.node(instance))


def running_on(cluster, namespace, node):
    return [
        pod["metadata"]["uid"]
        for pod in cluster.items(f"/api/v1/namespaces/{namespace}/pods")
        if pod["spec"].get("nodeName") == node["metadata"]["name"] and has_condition(pod, "Ready")
    ]


def test_a_deployments_pods_move_from_a_warned_node_within_their_budget(stack_in_use, red):
    namespace = red.create(builders.namespace(builders.unique("shop")))["metadata"]["name"]
    instance, doomed = join(stack_in_use, red)
    red.create(builders.deployment("web", 3, namespace))
    red.create(builders.disruption_budget("web", namespace, min_available=2))
    wait_for(lambda: len(running_on(red, namespace, doomed)) == 3, "the pods to start")
    _, healthy = join(stack_in_use, red)

    stack_in_use.put(events.spot_warning(instance.id))

    wait_for(lambda: len(running_on(red, namespace, healthy)) == 3, "the pods to move", 60)
    assert red.get(healthy) == healthy
    red.delete(builders.namespace(namespace))


def test_a_stateful_sets_pod_on_a_dead_node_is_replaced(stack_in_use, blue):
    namespace = blue.create(builders.namespace(builders.unique("data")))["metadata"]["name"]
    instance, dead = join(stack_in_use, blue)
    blue.create(builders.stateful_set("db", 1, namespace))
    [before] = wait_for(lambda: running_on(blue, namespace, dead), "the pod to start")
    _, healthy = join(stack_in_use, blue)

    blue.patch_status(dead, builders.readiness(False))
    stack_in_use.client("ec2").stop_instances(InstanceIds=[instance.id])
    stack_in_use.put(events.state_change(instance.id, "stopped"))

    [after] = wait_for(lambda: running_on(blue, namespace, healthy), "the pod to be replaced", 90)
    assert after != before
    assert blue.find(dead)
    blue.delete(builders.namespace(namespace))


def test_scale_in_waits_for_the_drain_and_the_sweep_removes_the_node(stack_in_use, red):
    instance, node = join(stack_in_use, red)
    pod = red.create(builders.pod(node["metadata"]["name"]))
    builders.auto_scaling_group(stack_in_use.aws, instance)

    stack_in_use.client("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=instance.id, ShouldDecrementDesiredCapacity=True
    )
    [action] = stack_in_use.aws.autoscaling.actions_of(instance.id)
    # The load balancers get their 30 s in real time here.
    assert wait_for(lambda: action.result, "the hook", timeout_seconds=120) == "CONTINUE"
    assert not red.find(pod)
    stack_in_use.sweep_schedule.fire()

    wait_for(lambda: not red.find(node), "the Node to go")


def test_a_warning_that_the_cluster_refuses_at_first_is_redelivered(stack_in_use, blue):
    instance = stack_in_use.aws.ec2.launch("blue")
    claim = blue.create(builders.node_claim(instance))
    path = f"/api/v1/nodes/{blue.create(builders.node(instance))['metadata']['name']}"
    stack_in_use.consumer.cool_down()  # the API server remembers a token that it has accepted
    granted = blue.access
    blue.access = {}  # it no longer knows the function's role
    try:
        stack_in_use.put(events.spot_warning(instance.id))
        queued = stack_in_use.warnings.queue.peek
        wait_for(lambda: any(message.approximate_receive_count > 1 for message in queued()), "a redelivery")
        assert blue.find(claim)
    finally:
        blue.access = granted

    wait_for(lambda: not blue.find(claim), "the NodeClaim to go")
    assert blue.get(path)["spec"]["unschedulable"]
