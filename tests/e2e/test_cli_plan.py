"""`plan`, run by somebody who may only read, and with no stack."""

import pytest

from nodetender_local import builders, events
from nodetender_local.identities import allow
from nodetender_local.waiting import wait_for
from tests.e2e.cli import guarded_pods, join, name_of, new_namespace, nodetender, operated_stack  # noqa: F401


@pytest.fixture(autouse=True)
def as_a_reader(stack, red, operated_stack, monkeypatch):  # noqa: F811
    """Any write, even a dry run, would be refused and fail the command."""
    name = builders.unique("readers")
    role, binding = (
        builders.manifest("rbac.authorization.k8s.io/v1", kind, name)
        for kind in ("ClusterRole", "ClusterRoleBinding")
    )
    red.create(role | {"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]})
    subjects = [{"kind": "Group", "name": name}]
    red.create(binding | {"roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects})
    rights = [allow(f"{service}:Describe*") for service in ("ec2", "autoscaling", "eks")]
    reader = stack.aws.identities.issue(f"arn:aws:iam::123456789012:role/{name}", rights)
    red.access[reader.arn] = [name]
    for key, value in reader.environment(stack.aws.endpoint).items():
        monkeypatch.setenv(key, value)
    yield
    red.delete(binding)
    red.delete(role)


def plan(*arguments, **options):
    done = nodetender("plan", *arguments, "--cluster", "red", "--json", **options)
    assert done.status == 0, done.err
    return done.json


def fates(planned):
    return {one["pod"].partition("/")[2]: (one["fate"], one["blocked_by"]) for one in planned["pods"]}


def test_without_an_event_it_shows_what_the_sweep_would_do(stack, red):
    (lost, dead), (_, healthy) = join(stack, red, ready=False), join(stack, red)
    stack.aws.ec2.set_state(lost.id, "terminated")

    done = nodetender("plan", "--cluster", "red")

    [_, row] = done.out.splitlines()
    assert row.split()[:3] == ["red", name_of(dead), lost.id]
    assert row.endswith("fence")
    assert plan(name_of(healthy))["due"] == []
    assert (red.get(dead), stack.changes.queue.peek()) == (dead, [])


def test_it_fails_rather_than_say_that_nothing_is_due_when_ec2_does_not_answer(stack, red):
    join(stack, red, ready=False)

    with stack.aws.failing("ec2:DescribeInstances", "UnauthorizedOperation", 403):
        done = nodetender("plan", "--cluster", "red")

    assert done.status == 1
    assert done.out.startswith("Held back 1: could not describe instances")


def test_it_foretells_which_pods_the_consumer_then_evicts_and_which_budgets_refuse(stack, red):
    (instance, node), namespace = join(stack, red), new_namespace(red)
    guarded_pods(red, node, namespace, "db")
    guarded_pods(red, node, namespace, "web", count=2)
    guarded_pods(red, node, namespace, "twice", min_available=0)
    overlap = builders.disruption_budget("overlap", namespace, min_available=0)
    overlap["spec"]["selector"] = {
        "matchExpressions": [{"key": "app", "operator": "In", "values": ["twice"]}]
    }
    red.create(overlap)
    red.create(builders.pod(name_of(node), "free", namespace))
    red.create(
        builders.pod(name_of(node), "static", namespace, annotations={"kubernetes.io/config.mirror": "a"})
    )

    planned = plan(name_of(node), "--event", "spot")

    assert fates(planned) == {
        "db-0": ("deleted", "PodDisruptionBudget db"),
        "free": ("evicted", None),
        "static": ("stays", None),
        "twice-0": ("deleted", "overlapping PodDisruptionBudgets overlap, twice"),
        "web-0": ("evicted", None),
        "web-1": ("deleted", "PodDisruptionBudget web"),  # nothing replaces a bare web-0
    }
    first, second, *_, last = planned["steps"]
    assert first["actions"] == [f"cordon Node {name_of(node)}"]
    assert last["after_seconds"] == 85
    assert red.get(node) == node

    stack.put(events.spot_warning(instance.id))
    stack.warnings.pump()

    def real_look():
        stack.warnings.pump()
        lines = stack.consumer.log.records()
        return next((one for one in lines if one.get("instance") == instance.id and one.get("pods")), None)

    real = wait_for(real_look, "the first evictions")
    assert real["blocked"].keys() - {f"{namespace}/web-0", f"{namespace}/web-1"} == {
        pod for pod in second["blocked"] if "web" not in pod
    }
    assert len(real["blocked"]) == len(second["blocked"])


def test_maintenance_never_overrides_a_budget(stack, red):
    (instance, node), namespace = join(stack, red), new_namespace(red)
    guarded_pods(red, node, namespace, "db")

    done = nodetender("plan", instance.id, "--event", "retirement", "--cluster", "red")

    assert "take a budget slot; cordon" in done.out
    assert f"{namespace}/db-0  blocked  PodDisruptionBudget db" in done.out


def test_it_follows_a_terminated_instance_to_its_nodes_deletion_and_its_machines_label(stack, red):
    instance, node = join(stack, red)
    red.create(builders.aws_machine(instance, "md-1"))

    steps = plan(name_of(node), "--event", "terminated")["steps"]

    assert [step["news"] for step in steps] == [
        "cordon, exclude from load balancers, fence; label as terminated AWSMachine default/md-1",
        "delete the Node",
    ]


@pytest.mark.parametrize("kind", ["impaired", "capacity-block"])
def test_a_signal_that_comes_from_asking_ec2_can_be_planned_too(stack, red, kind):
    _, node = join(stack, red)

    assert plan(name_of(node), "--event", kind)["steps"][0]["rule"] == f"{kind}/plain"


def test_an_instance_that_hibernates_would_not_be_fenced(stack, red):
    node = red.create(builders.node(stack.aws.ec2.launch("red", hibernation=True)))

    assert [step["news"] for step in plan(name_of(node), "--event", "stopped")["steps"]] == ["cordon"]


def test_the_settings_decide_for_a_karpenter_node(stack, red):
    instance = stack.aws.ec2.launch("red")
    claim = red.create(builders.node_claim(instance, pool="web"))
    red.create(builders.karpenter_node(instance, claim))
    policy = {"rebalance": "drain", "rebalance_min_age": "0s", "mode": "dry-run"}
    override = {"match": {"karpenter.sh/nodepool": "web"}, "policy": policy}
    settings = {"clusters": [{"name": "red", "overrides": [override]}]}

    by_default = plan(name_of(claim), "--event", "rebalance")
    overridden = plan(name_of(claim), "--event", "rebalance", settings=settings)

    assert [step["actions"] for step in by_default["steps"]] == [[]]
    assert [step["news"] for step in overridden["steps"]] == [
        "take a budget slot; cordon",
        f"delete NodeClaim {name_of(claim)}",
    ]
    assert "dry-run" in overridden["notes"][-1]


@pytest.mark.parametrize(("timeout", "seconds"), [("2m", 120), ("2h", 7200), ("48h", 172800 - 45)])
def test_a_guarded_pod_is_followed_to_the_end_of_any_hook(stack, red, timeout, seconds):
    (_, node), namespace = join(stack, red), new_namespace(red)
    guarded_pods(red, node, namespace, "db")
    settings = {"clusters": ["red"], "policy": {"hook_timeout": timeout}}

    planned = plan(name_of(node), "--event", "hook", settings=settings)

    assert fates(planned)["db-0"] == ("deleted", "PodDisruptionBudget db")
    *_, deleted, completed = planned["steps"]
    assert (deleted["after_seconds"], completed["news"]) == (seconds, "complete hook nodetender")


def test_it_says_when_a_pause_or_a_dry_run_holds_the_sweep_back(stack, red):
    instance, node = join(stack, red, ready=False)
    stack.aws.ec2.set_state(instance.id, "terminated")

    dry = plan(settings={"clusters": ["red"], "policy": {"mode": "dry-run"}})
    lease = {"namespace": "kube-system", "annotations": {"nodetender.io/paused": "now"}}
    red.create(builders.manifest("coordination.k8s.io/v1", "Lease", "nodetender", **lease))
    paused = plan()

    assert dry["notes"] == [f"red: {name_of(node)} is in a dry run"]
    assert (paused["due"], paused["notes"]) == ([], ["red: is paused, so only an undo is due"])


def test_audit_and_status_need_only_these_read_rights_too(stack, red):
    _, node = join(stack, red)
    guarded_pods(red, node, new_namespace(red), "db")

    audit, status = (nodetender(command, "--cluster", "red", "--json") for command in ("audit", "status"))

    assert "past-pdb" in [one["harm"] for one in audit.json["red"]["findings"]]
    assert (status.status, status.json["red"]["node_count"]) == (0, 1)
    assert "not known whether the functions run" in status.json["red"]["warnings"][0]
