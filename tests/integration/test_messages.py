"""A message is acknowledged only when its work is done, handed on, or none of ours."""

import itertools
import json
import socket
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from nodetender.aws import access
from nodetender.aws.clients import Aws
from nodetender.core.model.requests import Request
from nodetender.errors import Failure, Refused
from nodetender.kube import transport
from nodetender.kube.api import Api
from nodetender.kube.connection import trusting
from nodetender_local import builders, events
from nodetender_local.kube.certificates import Authority
from nodetender_local.kube.client import ApiError
from nodetender_local.loopback import Port
from nodetender_local.waiting import wait_for


@contextmanager
def broken_webhook(cluster, node):
    """The API server itself answers 500 to any change of this Node."""

    def refuses():
        try:
            cluster.request(
                "PATCH", f"/api/v1/nodes/{name}?dryRun=All", {"spec": {}}, "application/merge-patch+json"
            )
        except ApiError as error:
            return error.status == 500

    name, nowhere = node["metadata"]["name"], Port()
    hook = {
        "name": "broken.example.com",
        "clientConfig": {"url": f"https://{nowhere.address}"},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}
        ],
        "objectSelector": {"matchLabels": {"kubernetes.io/hostname": name}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    head = builders.manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "broken")
    created = cluster.create(head | {"webhooks": [hook]})
    try:
        wait_for(refuses)
        yield
    finally:
        cluster.delete(created)
        wait_for(lambda: not refuses())
        nowhere.close()


@contextmanager
def rerouted(world, name, **changes):
    """The consumer's connection to a cluster is changed, for as long as this lasts."""
    api = world.consumer.fleet.clusters[name].api
    connect = api._connect
    api._connect, api._current = lambda: replace(connect(), **changes), None
    yield
    api._connect, api._current = connect, None


@pytest.fixture
def silent_address(monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"https://127.0.0.1:{server.getsockname()[1]}"


def test_only_the_message_that_met_a_500_fails_and_it_succeeds_later(world):
    world.configure(policy={"budget": 2})
    (first, well), (second, unwell) = world.plain_node(), world.plain_node()

    with broken_webhook(world.cluster, unwell):
        world.send(events.maintenance(first.id), events.maintenance(second.id))
    [failed] = [message for message in world.queued() if message.id in world.failed]
    assert second.id in failed.body
    assert "cordoned" in world.state_of(well)
    assert world.count("MessagesFailed") == len(world.failed)

    world.wait(3)
    assert "cordoned" in world.state_of(unwell)


def test_a_failing_message_backs_off_and_after_fifteen_minutes_is_dead_lettered(world):
    instance, _ = world.plain_node()
    event = events.state_change(instance.id, "stopped")

    with world.aws.failing("ec2:DescribeInstances", "RequestLimitExceeded", 503):
        world.send(event)
        world.wait(15 * 60)
        assert not world.stack.dead_letters.peek()
        world.wait(10 * 60)

    [letter] = world.stack.dead_letters.peek()
    assert json.loads(letter.body) == event


def test_unreadable_messages_are_dead_lettered_whole_and_their_neighbour_is_handled(world):
    instance, node = world.plain_node()
    bad_id = json.dumps(events.spot_warning("i-*"))
    newer = json.dumps({"nodetender": 2, "instance_id": instance.id})
    bodies = ["plain text ☃", "", '{"Records": []}', "[" * 100_000, bad_id, newer]
    for body in bodies:
        world.stack.warnings.queue.send(body)

    world.warn(instance)

    letters = {one.body.strip(): one.message_attributes for one in world.stack.dead_letters.peek()}
    assert letters.keys() == set(bodies)
    assert "instance-id" in letters[bad_id]["ERROR_MESSAGE"]["StringValue"]
    assert "cordoned" in world.state_of(node)
    assert not world.failed


def test_an_unreadable_message_stays_if_it_cannot_be_dead_lettered(world):
    world.stack.warnings.queue.send("plain text")

    with world.aws.failing("sqs:SendMessage", "ServiceUnavailable", 503):
        world.pump()

    assert [message.body for message in world.queued()] == ["plain text"]


def test_an_event_that_we_do_not_act_on_is_counted_and_acknowledged(world):
    for event in (events.zonal_shift(), events.envelope("aws.ec2", "Capacity Block Delivered", {})):
        world.stack.changes.queue.send(json.dumps(event))

    world.pump()

    assert world.count("MessagesReceived", kind="other") == 2
    assert not world.queued()
    assert not world.stack.dead_letters.peek()


def test_four_events_doubled_in_every_order_give_one_end_state(world):
    orders = list(itertools.permutations(range(4)))
    instances, nodes = zip(*(world.plain_node() for _ in orders), strict=True)
    world.scale_in(*instances)
    hooks = {json.loads(one.body)["detail"]["EC2InstanceId"]: json.loads(one.body) for one in world.queued()}
    world.stack.warnings.queue.purge()

    for step in (0, 1, 2, 3, 1, 0, 3, 2):
        for instance, order in zip(instances, orders, strict=True):
            state = [None, None, "shutting-down", "terminated"][order[step]]
            if state and world.ec2.get_instance(instance.id).state != "terminated":
                world.set_state(instance, state)
            other = [events.spot_warning(instance.id), hooks[instance.id]][order[step] % 2]
            world.stack.put(events.state_change(instance.id, state) if state else other)
        world.pump()
    world.wait(1000)

    assert [world.state_of(node) for node in nodes] == [None] * len(orders)
    assert {world.hook_of(instance).result for instance in instances} == {"CONTINUE"}
    assert not world.queued()
    assert not world.failed


def test_a_patch_that_meets_a_conflict_is_made_again_and_keeps_the_others_taint(world):
    instance, node = world.plain_node()
    taint = {"key": "theirs", "effect": "NoSchedule"}

    def change_first(cluster, method, path, send):
        if method == "PATCH" and len(world.writes()) == 1:
            world.cluster.patch(node, {"spec": {"taints": [taint]}})
        return send()

    world.around_request = change_first
    world.change(instance, "stopped")

    assert "fenced" in world.state_of(node)
    assert taint in world.cluster.get(node)["spec"]["taints"]
    assert not world.failed


def test_a_node_that_never_stops_changing_fails_its_message(world):
    instance, node = world.plain_node()

    def change_always(cluster, method, path, send):
        if method == "PATCH":
            world.cluster.patch(node, {"metadata": {"labels": {"busy": builders.unique("at")}}})
        return send()

    world.around_request = change_always
    world.warn(instance)

    assert world.failed
    assert world.state_of(node) == set()


def test_a_follow_up_that_cannot_be_sent_fails_its_message_and_the_drain_still_happens(world):
    instance, node = world.plain_node()
    pod = world.pod(node)

    with world.aws.failing("sqs:SendMessage", "ServiceUnavailable", 503):
        world.warn(instance)
    assert world.failed
    world.wait(5)

    assert world.is_going(pod)


def test_one_clusters_outage_delays_only_its_own_events(world, blue):
    (in_red, red_node), (in_blue, blue_node) = world.plain_node(), world.plain_node(blue)
    nowhere = Port()

    with rerouted(world, "red", host=f"https://{nowhere.address}"):
        world.set_state(in_red, "stopped")
        foreign = events.state_change(world.instance(tagged=False).id, "running")
        world.send(events.state_change(in_red.id, "stopped"), events.spot_warning(in_blue.id), foreign)
        assert "cordoned" in world.state_of(blue_node, blue)
        world.wait(30)
        assert len(set(world.failed)) == 1
    nowhere.close()
    world.wait(30)

    assert "fenced" in world.state_of(red_node)
    [error] = {line["error"] for line in world.logged("decision") if line.get("error")}
    assert f"red: https://{nowhere.address}" in error


def test_a_cluster_that_hangs_is_named_and_then_skipped(world, silent_address):
    instance, _ = world.plain_node()

    with rerouted(world, "red", host=silent_address):
        world.warn(instance)
        api = world.consumer.fleet.clusters["red"].api
        api._current = None
        api._connect = lambda: pytest.fail("a skipped cluster was called")
        with pytest.raises(Failure, match=f"red: {silent_address} did not answer"):
            api.lease()

    assert world.failed


@pytest.mark.parametrize("trouble", ["throttled", "silent"])
def test_a_warning_does_not_wait_for_ec2(world, trouble):
    instance, node = world.plain_node()

    def hang_until_cordoned(call):
        if call.action == "ec2:DescribeInstances" and trouble == "silent":
            world.skip(1)
            wait_for(lambda: "cordoned" in world.state_of(node))

    world.aws.interceptors.append(hang_until_cordoned)
    try:
        with world.aws.failing("ec2:DescribeInstances", "RequestLimitExceeded", 503):
            world.warn(instance)
            assert "cordoned" in world.state_of(node)
    finally:
        world.aws.interceptors.remove(hang_until_cordoned)

    assert not world.failed


def test_a_warm_function_makes_a_new_token_after_twenty_minutes(world, monkeypatch):
    token = access.connect(world.consumer.fleet.aws, world.settings.clusters[0]).token
    minted = []
    mint = token._mint
    token._mint = lambda: minted.append(mint()) or minted[-1]
    token(), token()
    later = time.time() + 20 * 60

    monkeypatch.setattr(time, "time", lambda: later)
    token()

    assert len(minted) == 2


def test_a_401_brings_a_new_token_and_never_reads_as_no_such_node(world):
    instance, node = world.plain_node()
    with rerouted(world, "red", token=lambda: "k8s-aws-v1.expired"):
        world.change(instance, "terminated")
        assert world.failed
        assert not world.count("MessagesForeign")

    api = world.consumer.fleet.clusters["red"].api
    session = api._connected()
    session.connection = replace(session.connection, token=lambda: "k8s-aws-v1.expired")
    world.failed.clear()
    world.wait(10)

    assert world.state_of(node) is None
    assert not world.failed


def test_a_token_signed_for_another_cluster_is_refused(world):
    aws, (red, blue) = world.consumer.fleet.aws, world.settings.clusters
    api = Api("red", lambda: replace(access.connect(aws, red), token=access.connect(aws, blue).token))

    with pytest.raises(Refused, match="does not accept our credentials"):
        api.node_count()


def test_a_rotated_ca_is_read_again_and_a_wrong_one_is_never_trusted(world):
    aws: Aws = world.consumer.fleet.aws
    right = access.connect(aws, world.settings.clusters[0])
    wrong = replace(right, tls=trusting(Authority("other").pem))
    world.plain_node()

    assert Api("red", iter([wrong, right]).__next__).node_count() == 1
    with pytest.raises(Failure, match="CERTIFICATE_VERIFY_FAILED"):
        Api("red", lambda: wrong).node_count()


def test_a_missing_right_names_its_fix(world):
    instance, node = world.plain_node()
    sweeps = world.fleet_of(world.stack.sweep)
    world.consumer.fleet.clusters["red"].api._connect = sweeps.clusters["red"].api._connect

    world.warn(instance)

    assert world.is_untouched(node)
    assert "Run `nodetender grant`" in world.logged("decision")[-1]["error"]


def test_a_follow_up_for_a_cluster_that_has_left_the_settings_is_acknowledged(world):
    world.stack.warnings.queue.send(
        Request.about(builders.Instance().id, cluster="green", node="a").to_json()
    )

    world.pump()

    assert not world.queued()


def test_work_that_the_invocation_has_no_time_for_is_delivered_again(world):
    instance, node = world.plain_node()
    world.stack.put(events.spot_warning(instance.id, time=world.now() - timedelta(seconds=1)))

    world.stack.warnings.pump(lambda event: world.consumer.consume(event["Records"], seconds_left=1))

    assert len(world.queued()) == 1
    world.wait(3)
    assert "cordoned" in world.state_of(node)


def test_a_warned_node_is_cordoned_while_claims_cannot_be_listed_and_its_claim_goes_later(world):
    instance, node = world.plain_node()
    claim = world.cluster.create(builders.node_claim(instance))

    def claims_are_not_ready(cluster, method, path, send):
        if path.endswith("/nodeclaims"):
            raise Failure("red: storage is (re)initializing")
        return send()

    ready, world.around_request = world.around_request, claims_are_not_ready
    world.warn(instance)
    assert "cordoned" in world.state_of(node)
    world.around_request = ready
    world.wait(3)

    assert world.is_going(claim)


def test_a_fresh_warning_for_a_known_node_costs_no_call_to_ec2(world):
    instance, node = world.plain_node()
    world.send(events.rebalance(instance.id))
    calls = []

    world.aws.interceptors.append(calls.append)
    world.warn(instance)
    world.aws.interceptors.remove(calls.append)

    assert "cordoned" in world.state_of(node)
    assert [call.action for call in calls] == ["sqs:SendMessage"]
