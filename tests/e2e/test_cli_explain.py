"""`explain`, on the log that the real consumer writes."""

import json
from datetime import UTC, datetime

import pytest

from nodetender_local import builders, events
from tests.e2e.cli import guarded_pods, join, look_until, name_of, new_namespace, nodetender, operated_stack  # noqa: F401


def test_the_story_is_found_by_instance_node_or_pod_after_the_node_is_gone(stack, red):
    (instance, node), namespace = join(stack, red), new_namespace(red)
    neighbour, _ = join(stack, red, name=f"{name_of(node)}.example")
    guarded_pods(red, node, namespace, app := builders.unique("db"))
    red.create(builders.pod(name_of(node), "web", namespace))
    stack.put(events.spot_warning(instance.id), events.spot_warning(neighbour.id))

    def refusals():
        return [
            one for one in stack.consumer.log.records() if f"{namespace}/{app}-0" in one.get("blocked", ())
        ]

    look_until(stack, lambda: sum(not one["pods"] for one in refusals()) >= 4)
    stack.aws.ec2.set_state(instance.id, "terminated")
    stack.put(events.state_change(instance.id, "terminated"))
    look_until(stack, lambda: not red.find(node))

    [story] = nodetender("explain", instance.id, "--json").json
    assert (story["cluster"], story["node"]) == ("red", name_of(node))
    held = f"{namespace}/{app}-0 held by PodDisruptionBudget {app}"
    did = [step["did"] for step in story["steps"]]
    wait = max((step for step in story["steps"] if step["did"] == held), key=lambda step: step["looks"])
    assert (did[0], wait["looks"] >= 2) == ("cordon", True)
    assert any(f"evict {namespace}/web" in words for words in did)
    assert ("delete the Node" in did, all(did)) == (True, True)
    for subject in (name_of(node).upper(), f"{namespace}/web", f"{app}-0", app, instance.provider_id):
        assert nodetender("explain", subject, "--json").json == [story]
    assert f"{held} ({wait['looks']} times, until " in nodetender("explain", instance.id).out
    assert nodetender("explain", instance.id, "--cluster", "blue").status == 1


def test_doing_nothing_is_explained_too_even_when_the_stack_is_gone(stack, monkeypatch):
    stranger = stack.aws.ec2.launch()
    stack.put(events.spot_warning(stranger.id))
    stack.warnings.pump()
    monkeypatch.setattr(stack.aws, "stacks", [])

    assert "--log-group" in nodetender("explain", stranger.id).error
    done = nodetender("explain", stranger.id, "--log-group", stack.outputs["LogGroupName"])

    assert "the instance is in none of our clusters" in done.out


def test_text_from_the_log_stays_text(stack):
    instance = builders.Instance()
    line = {"message": "decision", "timestamp": datetime.now(UTC).isoformat(), "instance": instance.id}
    line |= {"why": "[red]a[/blue] :smile:", "outcome": "failed", "error": "\x1b[2J\x9b\u202eb\nc"}
    stack.consumer.log.write(f"REPORT {instance.id} is not JSON\n{json.dumps(line)}")

    done = nodetender("explain", instance.id)

    assert "[red]a[/blue] :smile:" in done.out
    assert r"\x1b[2J\x9b\u202eb\nc" in done.out


@pytest.mark.parametrize("subject", ['a" "b', "{$.a=1}", "%.*%", "a\\", "", "a" * 400, "a\nb"])
def test_what_cannot_be_a_name_never_becomes_a_filter_pattern(subject):
    done = nodetender("explain", subject)

    assert done.status == 2
    assert "is not an instance id" in done.error


def test_an_unknown_name_is_a_failure():
    done = nodetender("explain", builders.unique("never"))

    assert (done.status, done.out) == (1, "")
    assert "no decision of the last 15 days" in done.error


def test_a_node_whose_machine_is_in_another_cluster_is_told_of_under_its_own(stack, red, blue):
    instance, node = join(stack, blue)
    machine = red.create(builders.aws_machine(instance))
    stack.aws.ec2.set_state(instance.id, "stopped")
    stack.put(events.state_change(instance.id, "stopped"))
    look_until(stack, lambda: not stack.changes.queue.peek())
    stack.aws.ec2.set_state(instance.id, "running")
    stack.put(events.state_change(instance.id, "running"))
    look_until(stack, lambda: red.get(machine)["metadata"]["labels"]["ec2-instance-state"] == "running")

    for cluster in ("blue", "red"):
        [story] = nodetender("explain", name_of(node), "--cluster", cluster, "--json").json
        assert story["cluster"] == "blue"


def test_a_claim_is_found_by_its_name_and_a_wait_shows_its_mark(stack, red):
    (warned, (rebooting, _)) = stack.aws.ec2.launch("red"), join(stack, red)
    claim = red.create(builders.node_claim(warned))
    reboot = events.maintenance(rebooting.id, code="AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED")
    stack.put(events.spot_warning(warned.id), reboot)
    look_until(stack, lambda: not red.find(claim) and not stack.changes.queue.peek())

    assert [story["instance"] for story in nodetender("explain", name_of(claim), "--json").json] == [
        warned.id
    ]
    assert "note it on the Node" in nodetender("explain", rebooting.id).out


@pytest.mark.parametrize("ending", ["-0", "-x7k2p", "-7d4b9c8f65-x7k2p", "-29112345-x7k2p"])
def test_a_workloads_name_finds_its_pods_and_not_its_neighbours(stack, ending):
    app, ours, theirs = builders.unique("web"), builders.Instance(), builders.Instance()
    for instance, pod in ((ours, f"shop/{app}{ending}"), (theirs, f"shop/{app}-admin{ending}")):
        line = {"message": "decision", "timestamp": datetime.now(UTC).isoformat(), "instance": instance.id}
        line |= {"why": "a warning", "outcome": "done", "actions": [f"evict Pod {pod}"], "pods": [pod]}
        stack.consumer.log.write(json.dumps(line))

    for subject in (app, f"shop/{app}"):
        assert [story["instance"] for story in nodetender("explain", subject, "--json").json] == [ours.id]
    assert nodetender("explain", f"hop/{app}").status == 1


@pytest.mark.parametrize("length", [46, 47, 52, 57, 63])
def test_a_long_name_finds_the_pods_whose_names_kubernetes_cut_short(stack, length):
    app, instance = builders.unique("adapter").ljust(length, "a"), builders.Instance()
    pod = f"shop/{f'{app}-7d4b9c8f65-'[:58]}x7k2p"
    line = {"message": "decision", "timestamp": datetime.now(UTC).isoformat(), "instance": instance.id}
    line |= {"cluster": "red", "why": "a warning", "outcome": "done", "pods": [pod]}
    stack.consumer.log.write(json.dumps(line | {"actions": [f"evict Pod {pod}"]}))

    told = nodetender("explain", f"shop/{app}", "--cluster", "red,blue", "--json")

    assert [story["instance"] for story in told.json] == [instance.id]


def test_a_pod_of_a_fenced_node_is_found(stack, red):
    (instance, node), namespace = join(stack, red, ready=False), new_namespace(red)
    red.create(builders.pod(name_of(node), "queue-0", namespace))
    stack.aws.ec2.set_state(instance.id, "stopped")
    stack.put(events.state_change(instance.id, "stopped"))
    look_until(stack, lambda: not stack.changes.queue.peek())

    for subject in (f"{namespace}/queue-0", f"{namespace}/queue"):
        assert f"fence; {namespace}/queue-0 left for Kubernetes" in nodetender("explain", subject).out
