"""Each way into a cluster, and the features that are off by default."""

import base64
import json
from dataclasses import replace
from datetime import timedelta

import pytest
import yaml

from nodetender import metrics
from nodetender.core.shards import IDS_PER_RULE
from nodetender.deployment import Deployment, state_change_pattern
from nodetender.errors import Failure
from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.integration.conftest import ARN
from tests.integration.test_reporting import as_defined, emitted
from tests.integration.test_signals import DAY, sweep


@pytest.fixture
def world(wide_world):
    """Every instance is matched at first, as after a deploy."""
    first = Deployment.from_environment(wide_world.stack.sweep.environment).tracking_rules[0]
    pattern = json.dumps(state_change_pattern())
    wide_world.stack.client("events").put_rule(Name=first, EventPattern=pattern, State="ENABLED")
    return wide_world


@pytest.mark.parametrize("name", ["far", "own", "k3s"])
def test_each_way_in_serves_the_consumer_and_the_sweep(world, name):
    cluster = world.stack.clusters[name]
    (warned, node), (dead, dead_node) = world.plain_node(cluster), world.plain_node(cluster, ready=False)
    world.set_state(dead, "terminated")

    world.warn(warned)
    world.sweep()
    world.wait(5)

    assert "cordoned" in world.state_of(node, cluster)
    assert world.state_of(dead_node, cluster) is None


@pytest.mark.parametrize("vouched", [False, True])
def test_a_cluster_outside_this_account_loses_an_unlisted_node_only_if_its_instances_are_here(world, vouched):
    world.configure(all_instances_here=vouched)
    silent = {"ready": False, "since": world.now() - timedelta(days=1)}
    world.cluster.create(builders.node(builders.Instance(zone="eu-west-1a"), **silent))

    assert world.sweep() == vouched


def test_a_kubeconfig_is_read_again_after_a_401_and_may_hold_a_client_certificate(world):
    k3s, secrets = world.stack.clusters["k3s"], world.stack.client("secretsmanager")
    original = secrets.get_secret_value(SecretId="k3s")["SecretString"]
    certificate, key = k3s.authority.issue("tender", "nodetender")

    def store(user):
        config = yaml.safe_load(original)
        config["users"][0]["user"] = user
        secrets.put_secret_value(SecretId="k3s", SecretString=yaml.safe_dump(config))

    instance, node = world.plain_node(k3s)
    try:
        store({"token": "revoked-secret-token"})
        world.warn(instance)
        assert world.failed
        pem = {"client-certificate-data": certificate, "client-key-data": key}
        store({name: base64.b64encode(text.encode()).decode() for name, text in pem.items()})
        world.wait(3)
    finally:
        secrets.put_secret_value(SecretId="k3s", SecretString=original)

    assert "cordoned" in world.state_of(node, k3s)
    assert "revoked-secret-token" not in json.dumps(world.lines, default=str)


def test_a_warning_is_forwarded_unchanged_to_karpenter_before_its_claim_is_deleted(world):
    queue = world.aws.sqs.get_queue("karpenter")
    queue.purge()
    instance, claim, _ = world.karpenter_node()
    world.stack.put(events.spot_warning(instance.id), events.spot_warning(world.plain_node()[0].id))
    body = world.queued()[0].body
    forwarded_at_delete = []

    def note(cluster, method, path, send):
        if method == "DELETE":
            forwarded_at_delete.extend(message.body for message in queue.peek())
        return send()

    world.around_request = note
    world.wait(5)

    assert forwarded_at_delete == [body] == [message.body for message in queue.peek()]
    assert world.is_going(claim)


def test_a_forward_that_hangs_delays_neither_the_cordon_nor_the_delete(world):
    instance, claim, node = world.karpenter_node()

    def hang_until_deleted(call):
        if call.parameters.get("QueueUrl", "").endswith("/karpenter"):
            world.skip(1)
            wait_for(lambda: world.is_going(claim))

    world.aws.interceptors.append(hang_until_deleted)
    world.warn(instance)
    world.aws.interceptors.remove(hang_until_deleted)

    assert world.is_going(claim)
    assert "cordoned" in world.state_of(node)
    assert not world.failed


@pytest.fixture
def inbox(world):
    """What arrives from the event bus, and from the topic."""
    sqs, bus, sns = (world.stack.client(service) for service in ("sqs", "events", "sns"))
    from_bus, from_topic = builders.unique("bus"), builders.unique("topic")
    for name in (from_bus, from_topic):
        sqs.create_queue(QueueName=name)
    bus.put_rule(Name=from_bus, EventPattern=json.dumps({"source": ["nodetender"]}))
    bus.put_targets(Rule=from_bus, Targets=[{"Id": "inbox", "Arn": ARN("sqs", from_bus)}])
    sns.subscribe(TopicArn=ARN("sns", "drains"), Protocol="sqs", Endpoint=ARN("sqs", from_topic))
    return lambda: [
        [json.loads(message.body) for message in world.aws.sqs.get_queue(name).peek()]
        for name in (from_bus, from_topic)
    ]


@pytest.mark.parametrize("blocked", [False, True])
def test_three_events_for_one_instance_give_one_started_and_one_finished(world, inbox, blocked):
    instance, node = world.plain_node()
    world.guarded_pod(node, "api-1") if blocked else world.pod(node)

    world.warn(instance)
    world.wait(10)
    world.change(instance, "shutting-down")
    world.change(instance, "terminated")
    world.wait(600)

    on_bus, on_topic = inbox()
    assert [event["detail-type"] for event in on_bus] == ["Disruption Started", "Disruption Finished"]
    started, finished = (event["detail"] for event in on_bus)
    assert (started["instance"], started["cluster"], started["reason"]) == (instance.id, "far", "spot")
    assert (finished["result"], finished["evicted"]) == (("fenced", 0) if blocked else ("drained", 1))
    assert [message["Message"] for message in on_topic] == [started["text"], finished["text"]]


def test_a_notification_that_fails_fails_nothing(world):
    instance, _ = world.plain_node()

    with world.aws.failing("events:PutEvents", "InternalException", 500):
        world.warn(instance)

    assert not world.failed
    assert world.count("SideEffectsFailed") == 1


def is_delivered(world, instance_id, **envelope):
    world.stack.changes.queue.purge()
    world.stack.aws.bus.put(events.state_change(instance_id, "running", region=world.stack.region) | envelope)
    return len(world.stack.changes.queue.peek()) == 1


def test_five_hundred_instances_are_tracked_and_a_foreign_event_is_not_delivered(world):
    ours = [builders.Instance() for _ in range(500)]
    nodes = [world.cluster.create(builders.node(instance)) for instance in ours]
    foreign = world.instance(tagged=False)
    assert is_delivered(world, foreign.id)

    world.sweep()
    assert all(is_delivered(world, instance.id) for instance in ours)
    assert not is_delivered(world, foreign.id)
    world.stack.put(events.spot_warning(foreign.id))
    assert len(world.queued()) == 1

    with world.aws.failing("events:PutRule", "ThrottlingException"):
        world.sweep()  # nothing has changed, so nothing is written
    world.cluster.delete(nodes[0])
    world.sweep()
    assert not is_delivered(world, ours[0].id)
    assert as_defined(metrics.TRACKING_OVERFLOW) <= emitted(world)


def test_a_rule_that_the_sweep_wrote_takes_no_event_that_was_forwarded_from_elsewhere(world):
    instance, _ = world.plain_node()

    world.sweep()

    assert is_delivered(world, instance.id)
    assert not is_delivered(world, instance.id, account="444455556666")
    assert not is_delivered(world, instance.id, region="us-east-2")


def test_an_instance_that_dies_before_it_is_tracked_is_still_cleaned_up(world):
    world.sweep()
    instance, node = world.plain_node()

    world.change(instance, "terminated")
    assert world.is_untouched(node)
    world.not_ready(node)
    world.sweep()
    world.wait(5)

    assert world.state_of(node) is None


def test_a_changed_rule_is_repaired_and_a_failing_clusters_ids_are_kept(world):
    rules = Deployment.from_environment(world.stack.sweep.environment).tracking_rules
    instance, _ = world.plain_node()
    world.sweep()
    bus = world.stack.client("events")
    bus.disable_rule(Name=rules[0])
    bus.put_rule(
        Name=rules[1], EventPattern='{"source": ["aws.ec2"], "detail": {"instance-id": [{"prefix": "i"}]}}'
    )

    def far_is_down(cluster, method, path, send):
        if cluster == "far":
            raise Failure("far: accepts no connection")
        return send()

    world.around_request = far_is_down
    world.sweep()

    assert is_delivered(world, instance.id)
    assert bus.describe_rule(Name=rules[1])["State"] == "DISABLED"


def test_ids_that_do_not_fit_bring_back_every_event_and_raise_the_alarm(world):
    deployment = Deployment.from_environment(world.stack.sweep.environment)
    world.sweep()
    for _ in range(IDS_PER_RULE + 1):
        world.cluster.create(builders.node(builders.Instance()))

    world.sweep(replace(deployment, tracking_rules=deployment.tracking_rules[:1]))

    assert is_delivered(world, builders.Instance().id)
    assert world.count("TrackingOverflow") == 1


def test_a_held_pod_that_keeps_the_only_slot_while_two_retirements_wait_is_told_of(world, inbox):
    (first, node), *others = [world.plain_node() for _ in range(3)]
    world.guarded_pod(node, "db")
    for instance in (first, *(instance for instance, _ in others)):
        world.send(events.maintenance(instance.id, region=world.stack.region))
    world.wait(10)
    sweep(world)
    assert world.count("BlockedDrains") == 0

    world.skip(15 * 60)
    world.wait(40)
    sweep(world)
    on_bus, on_topic = inbox()
    [told] = [event["detail"] for event in on_bus if event["detail-type"] == "Drain Blocked"]
    assert told["blocked"] == {f"{world.namespace}/db": "PodDisruptionBudget db"}
    assert f"{world.namespace}/db (PodDisruptionBudget db)" in on_topic[-1]["Message"]
    assert world.event_reasons(node).count("DrainBlocked") == 1
    assert world.count("BlockedDrains") == 1

    world.cluster.delete(builders.disruption_budget("db", world.namespace))
    world.wait(70)
    sweep(world)
    assert [event["detail-type"] for event in inbox()[0]].count("Drain Unblocked") == 1
    assert world.count("BlockedDrains") == 1  # no more than before


def retire(world, count, tags):
    nodes = [world.plain_node() for _ in range(count)]
    name = builders.auto_scaling_group(world.aws, *(instance for instance, _ in nodes), tags=tags)
    for instance, _ in nodes:
        world.ec2.schedule(instance.id, "instance-retirement", world.now() + 14 * DAY)
    return [instance for instance, _ in nodes], world.aws.autoscaling.autoscaling_groups[name]


def sweep_for(world, minutes):
    for _ in range(minutes):
        sweep(world)
        world.skip(50)


def test_a_group_whose_launches_fail_loses_one_slots_worth_and_somebody_is_told(world):
    instances, group = retire(world, 3, {"nodetender.io/replace": "true"})

    def ended():
        return sum(world.ec2.get_instance(one.id).state == "terminated" for one in instances)

    sweep_for(world, 5)
    world.skip(15 * 60)
    sweep_for(world, 2)
    assert (ended(), len(world.slots()), group.desired_capacity) == (1, 1, 3)
    assert world.count("OverdueReplacements") == 2

    [new] = {member.instance_id for member in group.instance_states} - {one.id for one in instances}
    world.cluster.create(builders.node(world.ec2.summary(new)))
    sweep_for(world, 5)
    assert ended() == 2


def test_an_instance_of_a_group_without_the_tag_is_only_drained(world):
    [instance], _ = retire(world, 1, {})

    sweep_for(world, 2)

    assert sweep(world) == 0
    assert [line["result"] for line in world.logged("outcome")] == ["drained"]
    assert not world.aws.autoscaling.actions_of(instance.id)


def test_a_zonal_shift_is_read_with_the_clusters_own_role_in_its_own_region(world):
    instance, node = world.plain_node()
    world.aws.eks["far"].autoshifts = [{"awayFrom": "apse2-az1", "appliedStatus": "APPLIED"}]

    world.send(events.maintenance(instance.id, region=world.stack.region))

    assert world.state_of(node) == {"marked"}
