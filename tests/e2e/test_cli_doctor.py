"""`doctor`, against faults that each test really causes."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from nodetender_cli import doctor
from nodetender_local import builders
from nodetender_local.waiting import wait_for
from tests.e2e.cli import RBAC, beat, join, name_of, new_namespace, nodetender, operated_stack  # noqa: F401
from tests.integration.world import MARK


def examine(*arguments, **options):
    """The exit status, and by check what failed and its fix."""
    done = nodetender("doctor", "--cluster", "red", "--json", *arguments, **options)
    assert all(one["fix"] for one in done.json if one["status"] != "ok")
    failed = [one for one in done.json if one["status"] == "fail"]
    return done.status, {one["check"]: " ".join([one["detail"], *one["fix"]]) for one in failed}


@pytest.fixture
def not_deployed(stack, monkeypatch):
    monkeypatch.setattr(stack.aws, "stacks", [])


@pytest.fixture
def just_deployed(stack, monkeypatch):
    # The time is given in whole seconds, so it is put off until earlier tests' heartbeats are before it.
    deployed = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
    monkeypatch.setitem(stack.aws.stacks[0], "CreationTime", deployed)
    monkeypatch.setattr(doctor, "POLL_SECONDS", 0.1)
    wait_for(lambda: datetime.now(UTC) > deployed)


def test_a_healthy_stack_passes_with_no_arguments(stack):
    beat(stack)

    done = nodetender("doctor")

    assert done.status == 0, done.out
    rows = [line.split(None, 2) for line in done.out.splitlines()]
    for name in ("red", "blue"):
        assert ["ok", name, "endpoint        the function reaches the cluster"] in rows


def test_before_deploying_it_finds_what_would_break_the_deploy(stack, not_deployed, monkeypatch):
    described = stack.aws.eks["red"].description
    with monkeypatch.context() as patch:
        patch.setitem(described["accessConfig"], "authenticationMode", "CONFIG_MAP")
        patch.setitem(described["resourcesVpcConfig"], "publicAccessCidrs", ["192.0.2.0/24"])
        status, failed = examine()

    assert (status, failed.keys()) == (1, {"authentication", "endpoint"})
    assert "authenticationMode=API_AND_CONFIG_MAP" in failed["authentication"]
    assert "192.0.2.0/24" in failed["endpoint"]
    assert "`network`" in failed["endpoint"]

    assert examine() == (0, {})  # with no CDK bootstrap, which an export does not need
    assert examine("--wait")[1].keys() == {"stack"}


def test_a_missing_verb_is_named_and_grant_mends_it(stack, red):
    beat(stack)
    role = red.get(f"{RBAC}/clusterroles/nodetender")
    red.patch(role, {"rules": [rule for rule in role["rules"] if rule["resources"] != ["pods/eviction"]]})

    failed = wait_for(lambda: examine()[1], "the authorizer to notice")
    assert failed.keys() == {"rbac"}
    assert failed["rbac"].startswith("Group nodetender may not create pods/eviction Run `nodetender grant`")

    nodetender("grant", "--cluster", "red")
    assert wait_for(lambda: examine() == (0, {}), "the authorizer to notice")


def test_a_missing_access_entry_is_found_and_so_is_the_functions_own_complaint(stack):
    stack.client("eks").delete_access_entry(clusterName="red", principalArn=stack.consumer.role.arn)

    def is_refused():
        stack.consumer.cool_down()  # the API server remembers a token that it has seen lately
        beat(stack)
        beats = [line for line in stack.consumer.log.records() if line.get("message") == "heartbeat"]
        return any(line.get("error") for line in beats[-2:])

    wait_for(is_refused, "the function to be refused", 60)

    status, failed = examine("--wait")

    assert (status, failed.keys()) == (1, {"access entries", "endpoint"})
    assert (
        f"--principal-arn {stack.consumer.role.arn} --kubernetes-groups nodetender"
        in failed["access entries"]
    )
    assert "does not accept our credentials" in failed["endpoint"]


def test_a_dead_letter_is_found(stack):
    stack.warnings.queue.send("not an event")
    beat(stack)

    status, failed = examine()

    assert (status, failed.keys()) == (1, {"dead letters"})
    assert f"purge-queue --queue-url {stack.outputs['DeadLetterQueueUrl']}" in failed["dead letters"]


def test_silence_fails_and_wait_gives_up(just_deployed, monkeypatch):
    monkeypatch.setattr(doctor, "WAIT_SECONDS", 0.2)

    status, failed = examine("--wait")

    assert (status, failed.keys()) == (1, {"heartbeat"})


def test_wait_ends_with_the_first_healthy_heartbeat(stack, just_deployed):
    looks = threading.Semaphore(0)

    def count_looks(call):
        if call.action == "logs:FilterLogEvents":
            looks.release()

    def beat_after_two_looks():
        if looks.acquire(timeout=60) and looks.acquire(timeout=60):
            beat(stack)

    stack.aws.interceptors.append(count_looks)
    (late := threading.Thread(target=beat_after_two_looks)).start()
    try:
        assert examine("--wait") == (0, {})
    finally:
        late.join()
        stack.aws.interceptors.remove(count_looks)


def test_it_warns_of_missing_hooks_another_handler_a_pause_and_a_damaged_mark(stack, red):
    beat(stack)
    (first, _), (second, node) = join(stack, red), join(stack, red, annotations={MARK: "{"})
    bare = builders.auto_scaling_group(stack.aws, first, name=builders.unique("[red]a b"), hooks=("theirs",))
    hooked = builders.auto_scaling_group(stack.aws, second)
    foreign = builders.auto_scaling_group(stack.aws, stack.aws.ec2.launch(), hooks=())
    handler = red.create(builders.deployment("aws-node-termination-handler", 0, new_namespace(red)))
    nodetender("pause", "red")

    done = nodetender("doctor", "--cluster", "red")
    red.delete(handler)

    assert done.status == 0
    assert (
        f"put-lifecycle-hook --auto-scaling-group-name '{bare}' --lifecycle-hook-name nodetender" in done.out
    )
    assert hooked not in done.out
    assert foreign not in done.out
    assert "delete deployment aws-node-termination-handler" in done.out
    assert "nodetender resume red" in done.out
    assert f"kubectl annotate node {name_of(node)}" in done.out


def test_a_cluster_that_we_cannot_reach_does_not_hide_the_others(stack, blue, monkeypatch):
    beat(stack)
    # Another cluster's address, which its CA does not vouch for.
    monkeypatch.setitem(stack.aws.eks["red"].description, "endpoint", blue.endpoint)

    done = nodetender("doctor", "--json")

    found = {(one["cluster"], one["check"]): one["status"] for one in done.json}
    assert (done.status, found["red", "your access"], found["blue", "rbac"]) == (1, "fail", "ok")
