"""What version 1 stored must open whole in every later release. Add samples; never edit these."""

import json
from pathlib import Path

import pytest

from nodetender.core.events import Unreadable, parse
from nodetender.core.model.kinds import Kind
from nodetender.core.model.mark import ANNOTATION, Addition, Mark, Progress
from nodetender.core.model.notices import Notice
from nodetender.core.model.objects import Lease
from nodetender.core.model.workloads import ReleaseRecord
from nodetender.settings import AuthMethod, Settings
from nodetender.settings import file as settings_file
from tests.unit.builders import DAY, HOUR, MINUTE, NOON, SECOND, a_node, an_id, state_change
from tests.unit.world import SCOPE, World

FORMATS = Path(__file__).with_name("formats")
MARK = (FORMATS / "mark-1.json").read_text()
FOLLOW_UP = (FORMATS / "follow-up-1.json").read_text()


def test_a_version_1_mark_opens_whole():
    assert json.loads(Mark.model_validate_json(MARK).to_json()) == json.loads(MARK)


def test_a_version_1_follow_up_opens_whole():
    (request,) = parse(FOLLOW_UP, SCOPE).requests

    assert json.loads(request.to_json()) == json.loads(FOLLOW_UP)


def test_a_version_1_release_record_opens_whole():
    stored = (FORMATS / "release-1.json").read_text()

    assert json.loads(ReleaseRecord.model_validate_json(stored).model_dump_json()) == json.loads(stored)


def test_a_leases_pause_and_slot_open_whole():
    lease = Lease.model_validate_json((FORMATS / "lease-1.json").read_text())
    (holder,) = lease.slots

    assert [lease.pause.to_json(), lease.slot(holder).to_json()] == list(lease.annotations.values())


def test_what_version_1_left_unwritten_keeps_its_meaning():
    mark = parse(FOLLOW_UP, SCOPE).requests[0].mark

    assert (mark.added, mark.karpenter, mark.requeue_owner) == ((), False, None)
    assert mark.progress == Progress(drain_start=None, pods=0, blocked={}, deleted=(), finished=False)
    assert Notice.model_validate({"kind": "stopped", "time": NOON}).over is False


def test_the_words_that_version_1_stored_are_still_known():
    kinds = "spot hibernate reservation hook in-service rebalance retirement reboot missing"
    states = "pending running stopping stopped shutting-down terminated"

    assert {*kinds.split(), *states.split()} <= set(Kind)
    assert {"cordon", "exclusion", "fence"} <= set(Addition)


def test_a_version_1_mark_is_undone():
    world = World(a_node(annotations={ANNOTATION: MARK}, spec={"unschedulable": True}))
    world.becomes("stopped")
    world.becomes("running")

    world.tell(state_change("running"))

    assert world.node == a_node()


def test_a_key_that_a_later_release_adds_is_passed_over():
    later = json.loads(FOLLOW_UP) | {"added_later": 1}
    later["mark"]["added_later"] = 1

    assert parse(json.dumps(later), SCOPE) == parse(FOLLOW_UP, SCOPE)


@pytest.mark.parametrize("change", [{"nodetender": 2}, {"instance_id": an_id(7)}])
def test_a_follow_up_of_a_later_version_or_with_anothers_mark_is_not_guessed_at(change):
    with pytest.raises(Unreadable):
        parse(json.dumps(json.loads(FOLLOW_UP) | change), SCOPE)


def test_a_version_1_settings_file_opens_whole():
    settings = settings_file.load(FORMATS / "settings-1.yaml")

    assert dict(settings.policy).items() >= {
        ("mode", "dry-run"),
        ("delete_at_deadline", False),
        ("hook_timeout", 1.5 * HOUR),
        ("load_balancer_wait", 90 * SECOND),
        ("maintenance_lead_time", 2 * DAY),
        ("rebalance", "cordon"),
        ("rebalance_hold", 45 * MINUTE),
        ("rebalance_min_age", 20 * MINUTE),
        ("budget", "25%"),
    }
    _, prod, kops, edge = settings.clusters
    assert (prod.auth_method, kops.auth_method, edge.auth_method) == (
        AuthMethod.EKS,
        AuthMethod.AUTHENTICATOR,
        AuthMethod.KUBECONFIG,
    )
    assert settings.policy_for(prod, {"karpenter.sh/nodepool": "web", "version": "1.10"}).rebalance == "drain"
    assert settings.hook_names == {"nodetender", "drain-nodes"}
    assert Settings.model_validate_json(settings.to_json()) == settings
