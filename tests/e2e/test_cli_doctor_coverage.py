"""`doctor` says what is covered and what is deployed, and never `ok` for what it only assumes."""

import copy
from datetime import UTC, datetime, timedelta

import pytest

from nodetender import __version__
from nodetender_cli.doctor import stack as stack_checks
from nodetender_local import builders, events
from tests.e2e.cli import (
    beat,
    guarded_pods,
    join,
    look_until,
    name_of,
    new_namespace,
    nodetender,
    operated_stack,  # noqa: F401
)
from tests.e2e.programs import shell
from tests.integration.world import MARK


@pytest.fixture(autouse=True)
def alive(stack, operated_stack):  # noqa: F811
    beat(stack)


def check(name, **options):
    """Its status, and its words with its fix."""
    done = nodetender("doctor", "--cluster", "red", "--json", **options)
    [found] = [one for one in done.json if one["check"] == name]
    assert done.status == (found["status"] == "fail")
    return found["status"], " ".join([found["detail"], *found["fix"]])


def node_with(cluster, provider_id, spec=None, **options):
    node = builders.node(builders.Instance(), **options)
    return cluster.create(node | {"spec": {"providerID": provider_id} | (spec or {})})


@pytest.mark.parametrize(
    ("provider_id", "cause", "fix"),
    [
        ("k3s://edge-1", "names no EC2 instance", "--kubelet-arg=provider-id=aws:///ZONE/INSTANCE_ID"),
        ("", "no provider ID", "--provider-id=aws:///ZONE/INSTANCE_ID"),
        ("aws:///us-west-2-lax-1a/i-0123456789abcdef0", "another Region", "Deploy a stack in us-west-2."),
        ("aws:///us-east-1a/i-0123456789abcdef0", "another account", "Deploy a stack in their account."),
    ],
)
def test_it_fails_if_no_node_is_covered_and_warns_if_some_are_not(stack, red, provider_id, cause, fix):
    node = node_with(red, provider_id)

    status, words = check("coverage")
    assert status == "fail"
    assert all(part in words for part in ("0 of 1 Nodes", cause, name_of(node), fix))

    join(stack, red)
    status, words = check("coverage")
    assert (status, words.startswith("1 of 2 Nodes")) == ("warn", True)


def test_nodes_that_are_left_alone_joining_or_dead_do_not_count(stack, deploy, red):
    deploy(
        {"clusters": [{"name": "red", "overrides": [{"match": {"a": "b"}, "policy": {"mode": "ignore"}}]}]}
    )
    join(stack, red)
    node_with(red, "k3s://a", labels={"a": "b"})
    node_with(red, "k3s://b", annotations={"nodetender.io/ignore": "true"})
    node_with(red, "eks-hybrid:///us-east-1/red/c", labels={"eks.amazonaws.com/compute-type": "hybrid"})
    node_with(
        red,
        "",
        {"taints": [{"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"}]},
    )
    node_with(red, builders.Instance().provider_id, ready=False)

    status, words = check("coverage")

    assert (status, words.startswith("1 of 1 Nodes; 4 more left alone")) == ("ok", True)


def test_a_management_cluster_elsewhere_only_warns_since_its_machines_are_covered(stack, red):
    node_with(red, "kind://docker/management")
    red.create(builders.aws_machine(stack.aws.ec2.launch()))

    assert check("coverage")[0] == "warn"


def test_it_shows_the_deployed_mode_and_the_files_drift(deploy):
    assert check("mode", settings={"clusters": ["red"], "policy": {"mode": "dry-run"}}) == ("ok", "act")
    assert check("drift", settings={"clusters": ["red", "blue"]})[0] == "ok"

    deploy({"clusters": ["red"], "policy": {"mode": "dry-run"}})

    assert check("mode")[0] == "warn"
    status, words = check("drift", settings={"clusters": ["red"]})
    assert (status, "policy.mode is dry-run in the stack and act in the file" in words) == ("warn", True)


def test_it_shows_the_version_that_runs(monkeypatch):
    assert check("version") == ("ok", __version__)

    monkeypatch.setattr(stack_checks, "__version__", "99.0.0")

    assert check("version")[0] == "warn"


def test_a_hook_that_aws_would_end_before_hook_timeout_is_found(stack, deploy, red):
    builders.auto_scaling_group(stack.aws, join(stack, red)[0], heartbeat_seconds=30)

    status, words = check("hooks")
    assert (status, "after 50m, before hook_timeout (1h)" in words) == ("warn", True)

    deploy({"clusters": ["red"], "policy": {"hook_timeout": "50m"}})
    assert check("hooks")[0] == "ok"

    deploy({"clusters": ["red"], "policy": {"hook_timeout": "24h"}})
    assert "--heartbeat-timeout 864 " in check("hooks")[1]


def test_another_handler_is_to_be_kept_during_a_dry_run(deploy, red):
    deploy({"clusters": ["red"], "policy": {"mode": "dry-run"}})
    handler = red.create(builders.deployment("aws-node-termination-handler", 0, new_namespace(red)))

    status, words = check("other handlers")
    red.delete(handler)

    assert (status, "Keep it" in words) == ("ok", True)


def test_alarms_go_nowhere_until_their_topic_has_a_subscriber(stack, monkeypatch):
    assert "go nowhere" in check("alarms")[1]

    sns, template = stack.client("sns"), copy.deepcopy(stack.aws.templates["nodetender"])
    topic = sns.create_topic(Name=builders.unique("alarms"))["TopicArn"]
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::CloudWatch::Alarm":
            resource["Properties"]["AlarmActions"] = [topic]
    monkeypatch.setitem(stack.aws.templates, "nodetender", template)
    assert "no confirmed subscriber" in check("alarms")[1]

    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=stack.dead_letters.queue_arn)
    assert check("alarms")[0] == "ok"


def test_a_launch_hook_that_a_dry_run_would_leave_unanswered_is_found(stack, deploy, red):
    builders.auto_scaling_group(stack.aws, join(stack, red)[0], launch_hooks=("nodetender-launch",))
    assert check("hooks")[0] == "ok"

    deploy({"clusters": ["red"], "policy": {"mode": "dry-run"}})

    assert "new instances time out" in check("hooks")[1]


def test_a_stuck_drain_is_named_with_its_pod_and_pdb(stack, red):
    instance, node = join(stack, red)
    guarded_pods(red, node, namespace := new_namespace(red), "db")
    stack.put(events.maintenance(instance.id, start=datetime.now(UTC) + timedelta(minutes=30)))
    look_until(
        stack, lambda: '"stuck":true' in red.get(node)["metadata"].get("annotations", {}).get(MARK, "")
    )

    found = nodetender("doctor", "--cluster", "red", "--json").json

    [stuck] = [one for one in found if (one["check"], one["status"]) == ("nodes", "warn")]
    assert f"{name_of(node)} is stuck on {namespace}/db-0 (PodDisruptionBudget db)" in stuck["detail"]


def test_a_group_that_replace_drained_may_not_touch_is_found_and_the_fix_works(stack, deploy, red, tmp_path):
    builders.auto_scaling_group(stack.aws, join(stack, red)[0])
    deploy({"clusters": ["red"], "policy": {"replace_drained": True}})

    words = check("hooks")[1]
    fixed = shell(words[words.index("aws autoscaling") :], stack.environment | {"HOME": str(tmp_path)})

    assert (fixed.returncode, check("hooks")[0]) == (0, "ok"), fixed.stderr
