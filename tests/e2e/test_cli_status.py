"""`status`, and `plan NODE`, while the real consumer works."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from nodetender import __version__
from nodetender.core.model.objects import SLOT_PREFIX
from nodetender.core.model.slot import Slot
from nodetender_cli import status as status_command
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
from tests.integration.world import LEASE, MARK


def status():
    done = nodetender("status", "--json")
    assert done.status == 0, done.err
    return done.json["red"]


def is_marked(cluster, node):
    return MARK in cluster.get(node)["metadata"].get("annotations", {})


def test_a_calm_day_is_one_line_for_each_cluster(stack, red):
    join(stack, red)
    beat(stack)

    _, *rows = nodetender("status").out.splitlines()

    assert [row.split()[:5] for row in rows] == [
        ["red", "act", __version__, "1", "0"],
        ["blue", "act", __version__, "0", "0"],
    ]


def test_a_pause_a_dry_run_an_uncovered_node_and_silence_all_show(stack, deploy, red, monkeypatch):
    deploy({"clusters": ["red", "blue"], "policy": {"mode": "dry-run"}})
    monkeypatch.setattr("nodetender_cli.status.read.SILENCE", timedelta(minutes=-1))
    red.create(builders.node(builders.Instance(), "edge") | {"spec": {"providerID": "k3s://edge"}})
    nodetender("pause", "red", "--reason", "a migration")

    shown = nodetender("status").out

    for part in ("paused (dry-run)", "(a migration)", "not covered: edge", "no canary has come"):
        assert part in shown


@pytest.fixture
def held(stack, red):
    """A Node whose instance dies in two minutes, and whose pod a PDB holds."""
    (instance, node), namespace = join(stack, red), new_namespace(red)
    guarded_pods(red, node, namespace, "db")
    stack.put(events.spot_warning(instance.id))
    pod = f"{namespace}/db-0"
    look_until(stack, lambda: any(pod in line.get("blocked", ()) for line in stack.consumer.log.records()))
    return name_of(node), pod


def test_a_drain_shows_its_time_left_and_when_its_held_pod_will_be_deleted(held):
    name, pod = held

    [node] = status()["nodes"]

    [left] = node["pods"]
    assert (node["node"], node["phase"], node["reason"]) == (name, "draining", "spot")
    assert (left["pod"], left["blocked_by"], left["fate"]) == (pod, "PodDisruptionBudget db", "deleted")
    before_the_deadline = datetime.fromisoformat(node["deadline"]) - datetime.fromisoformat(left["at"])
    assert timedelta(0) < before_the_deadline <= timedelta(seconds=36)
    for shown in (nodetender("status").out, nodetender("plan", name).out):
        assert "held by PodDisruptionBudget db; will be deleted in " in shown
        assert "Nothing is due" not in shown


def test_no_delete_is_foretold_in_a_pause(held):
    nodetender("pause", "red")

    shown = nodetender("plan", held[0]).out

    assert ("held by" in shown, "will be deleted" in shown) == (True, False)


def test_it_shows_who_holds_the_slot_who_waits_and_what_is_to_come(stack, red):
    (first, holder), (second, waiter), (third, later) = (join(stack, red) for _ in range(3))
    guarded_pods(red, holder, new_namespace(red), "db")
    reboot = events.maintenance(third.id, code="AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED")
    for event, node in (
        (events.maintenance(first.id), holder),
        (events.maintenance(second.id), waiter),
        (reboot, later),
    ):
        stack.put(event)
        look_until(stack, lambda node=node: is_marked(red, node))

    found = status()

    assert found["slots"] == {
        "budget": 1,
        "held_by": [name_of(holder)],
        "replacing": [],
        "waiting": [name_of(waiter)],
    }
    phases = {one["node"]: one["phase"] for one in found["nodes"]}
    assert (phases[name_of(waiter)], phases[name_of(later)]) == ("waiting for a slot", "noted")
    assert sorted(one["instance"] for one in found["maintenance"]) == sorted([first.id, second.id, third.id])
    assert f"Waiting for a slot: {name_of(waiter)}" in nodetender("status").out


def test_a_slot_whose_instance_was_ended_says_what_it_waits_for(red):
    ended = builders.Instance().id
    nodetender("pause", "red")  # makes the Lease
    red.patch(LEASE, {"metadata": {"annotations": {SLOT_PREFIX + ended: Slot(group="workers").to_json()}}})

    assert f"awaiting a replacement's Node: {ended}" in nodetender("status").out


def test_maintenance_shows_though_no_node_is_marked(stack, red):
    instance, _ = join(stack, red)
    date = datetime.now(UTC).replace(microsecond=0) + timedelta(days=3)
    stack.aws.ec2.schedule(instance.id, "instance-retirement", date)

    [due] = status()["maintenance"]

    assert (due["instance"], datetime.fromisoformat(due["date"])) == (instance.id, date)


def test_a_cluster_that_cannot_be_read_fails_it_but_hides_no_other(stack, blue, monkeypatch):
    monkeypatch.setitem(stack.aws.eks["red"].description, "endpoint", blue.endpoint)

    done = nodetender("status")

    assert done.status == 1
    assert [row.split()[:2] for row in done.out.splitlines()[1:3]] == [["red", "unreadable"], ["blue", "act"]]


def test_watch_reads_again_until_it_is_interrupted(stack, red, monkeypatch):
    def wait(seconds):
        if red.items("/api/v1/nodes"):
            raise KeyboardInterrupt
        join(stack, red)

    monkeypatch.setattr(status_command, "sleep", wait)

    done = nodetender("status", "--watch", "--json")

    assert [json.loads(line)["red"]["node_count"] for line in done.out.splitlines()] == [0, 1]
    assert done.status == 130
