"""`pause` and `resume`."""

from datetime import UTC, datetime, timedelta

import pytest

from nodetender.core.model.objects import PAUSED_ANNOTATION, SLOT_PREFIX
from nodetender.core.model.pause import Pause
from nodetender_local import events
from tests.e2e.cli import is_paused, join, look_until, nodetender, operated_stack  # noqa: F401
from tests.integration.world import LEASE


def record(cluster, annotation):
    nodetender("pause", cluster.name)
    cluster.patch(LEASE, {"metadata": {"annotations": {PAUSED_ANNOTATION: annotation}}})


def test_a_paused_cluster_is_not_acted_on_until_it_is_resumed(stack, red, blue):
    instance, node = join(stack, red)
    assert nodetender("pause", "red").status == 0
    assert not is_paused(blue)

    stack.put(events.maintenance(instance.id))
    look_until(stack, lambda: not stack.changes.queue.peek())
    assert red.get(node) == node

    assert nodetender("resume", "red").status == 0
    stack.put(events.maintenance(instance.id))
    look_until(stack, lambda: red.get(node) != node)
    assert red.get(node)["spec"]["unschedulable"]


def test_pausing_and_resuming_keep_the_budgets_slots(red):
    slot = {f"{SLOT_PREFIX}i-0123456789abcdef0": "2026-01-01T00:00:00+00:00"}
    nodetender("pause", "red")
    red.patch(LEASE, {"metadata": {"annotations": slot}})

    assert nodetender("pause", "red").out.startswith("red: already paused since ")
    assert nodetender("resume", "red", "--json").json == {"red": {"paused": False, "changed": True}}
    assert red.get(LEASE)["metadata"]["annotations"] == slot


def test_a_pause_records_who_why_and_until_when(red):
    nodetender("pause", "--context", "red", "--for", "1H 30m", "--reason", 'a "migration"\n[red]')

    pause = Pause.read(red.get(LEASE)["metadata"]["annotations"][PAUSED_ANNOTATION])
    me = red.request(
        "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"}
    )
    assert (pause.until - pause.since, pause.reason) == (timedelta(minutes=90), 'a "migration" [red]')
    assert pause.by == me["status"]["userInfo"]["username"]


def test_a_pause_whose_time_is_up_holds_nothing_back(stack, red):
    instance, node = join(stack, red)
    record(red, Pause(until=datetime.now(UTC)).to_json())
    stack.consumer.cool_down()

    stack.put(events.spot_warning(instance.id))
    stack.warnings.pump()

    assert red.get(node)["spec"]["unschedulable"]
    assert nodetender("resume", "red").out == "red: not paused\n"


def test_pausing_again_without_an_end_removes_the_end_and_keeps_the_start_and_the_reason():
    first = nodetender("pause", "red", "--for", "2h", "--reason", "why", "--json").json["red"]

    assert nodetender("pause", "red", "--json").json["red"] == first | {"until": None}


@pytest.mark.parametrize(
    ("annotation", "says"),
    [
        ("2026-01-01T00:00:00+00:00", "already paused since 2026-01-01 00:00:00 UTC"),
        ('{"until": "soon"}', "already paused"),
        ("", "already paused"),
    ],
)
def test_an_older_releases_pause_and_one_made_by_hand_have_no_end(red, annotation, says):
    record(red, annotation)

    assert nodetender("pause", "red").out == f"red: {says}\n"


@pytest.mark.parametrize("duration", ["2", "0s", "soon", "999999w", ""])
def test_an_unclear_duration_is_refused(red, duration):
    assert (nodetender("pause", "--for", duration).status, is_paused(red)) == (2, False)
