"""AWSMachines and AWSMachinePools."""

import pytest

from nodetender.core.model.kinds import Kind
from nodetender.core.model.objects import AWSMachine, AWSMachinePool, CapiCluster
from nodetender.core.model.observed import CAPA_CLUSTER_TAG, GROUP_TAG, Instance
from nodetender.core.steps import cluster_api
from nodetender.core.steps.cluster_api import CLUSTER_LABEL, NUDGE_ANNOTATION, STATE_LABEL
from tests.unit.builders import INSTANCE, NOON, REGION, a_node, an_id, an_object

PAUSED = {"cluster.x-k8s.io/paused": ""}
FILTER = "cluster.x-k8s.io/watch-filter"


def an(model, spec=(), status=(), **metadata):
    return model.model_validate(
        an_object("workers", **metadata) | {"spec": dict(spec), "status": dict(status)}
    )


@pytest.mark.parametrize("spec", [{"instanceID": INSTANCE}, {"providerID": f"aws:///{REGION}a/{INSTANCE}"}])
def test_a_machine_is_matched_by_either_id(spec):
    assert an(AWSMachine, spec).instance_id == INSTANCE


@pytest.mark.parametrize(
    ("label", "state", "written"),
    [
        (None, "stopped", True),
        ("stopped", "running", True),
        ("stopped", "stopped", False),
        ("terminated", "running", False),
        ("running", None, False),
    ],
)
def test_a_machines_label_follows_ec2_until_it_is_terminated(label, state, written):
    machine = an(AWSMachine, labels={STATE_LABEL: label} if label else {})

    bodies = [patch.body for patch in cluster_api.label_machine(machine, state)]

    assert bodies == ([{"metadata": {"labels": {STATE_LABEL: state}}}] if written else [])


@pytest.mark.parametrize(
    ("machine", "owner", "watch_filter", "why"),
    [
        (an(AWSMachine), an(CapiCluster), None, None),
        (an(AWSMachine, labels={FILTER: "a"}), None, "a", None),
        (an(AWSMachine, labels={FILTER: "b"}), None, "a", "it fails the watch filter"),
        (an(AWSMachine, deletionTimestamp=NOON), None, None, "it is being deleted"),
        (an(AWSMachine, annotations=PAUSED), None, None, "it is paused"),
        (an(AWSMachine), an(CapiCluster, {"paused": True}), None, "it is paused"),
        (an(AWSMachine), an(CapiCluster, annotations=PAUSED), None, "it is paused"),
    ],
)
def test_machines_that_the_controller_would_not_reconcile_are_skipped(machine, owner, watch_filter, why):
    assert cluster_api.skipped(machine, owner, watch_filter) == why


@pytest.mark.parametrize(("state", "unnoticed"), [(Kind.RUNNING, False), (Kind.STOPPED, True)])
def test_the_sweep_labels_only_a_machine_whose_state_has_changed(state, unnoticed):
    machine = an(AWSMachine, status={"instanceState": "running"})

    assert cluster_api.has_changed_unnoticed(machine, state) is unnoticed


@pytest.mark.parametrize(
    ("group", "cluster", "region", "matches"),
    [
        ("workers", "red", REGION, True),
        ("others", "red", REGION, False),
        ("workers", "blue", REGION, False),
        ("workers", "red", "us-east-2", False),
    ],
)
def test_a_pool_is_known_by_its_groups_name_cluster_and_region(group, cluster, region, matches):
    pool = an(
        AWSMachinePool, {"providerID": f"arn:aws:autoscaling:{region}:1:x"}, labels={CLUSTER_LABEL: cluster}
    )
    instance = Instance(
        INSTANCE, Kind.RUNNING, NOON, tags={GROUP_TAG: group, CAPA_CLUSTER_TAG + "red": "owned"}
    )

    assert cluster_api.is_pool_of(pool, instance, REGION) is matches


@pytest.mark.parametrize(
    ("spec", "status", "cluster", "matches"),
    [
        ({"providerIDList": [INSTANCE]}, {}, "any", True),
        ({}, {"launchTemplateID": "lt-1"}, "any", True),
        ({}, {"launchTemplateID": "lt-2"}, "prod2", False),
        ({}, {}, "prod", False),
    ],
)
def test_a_listed_instance_or_a_launch_template_counts_for_more_than_a_name(spec, status, cluster, matches):
    pool = an(AWSMachinePool, spec, status, labels={CLUSTER_LABEL: cluster})
    tags = {GROUP_TAG: "workers", CAPA_CLUSTER_TAG + "prod2": "owned", "aws:ec2launchtemplate:id": "lt-1"}

    assert cluster_api.is_pool_of(pool, Instance(INSTANCE, Kind.RUNNING, NOON, tags=tags), REGION) is matches


def test_a_pool_gets_its_instances_and_versions_and_then_a_nudge():
    node = a_node().model_copy(update={"kubelet_version": "v1.33.1"})
    pool = an(AWSMachinePool, status={"instances": [{"instanceID": an_id(9)}]})

    listing, nudge = cluster_api.update_pool(pool, {INSTANCE: node, an_id(1): None}, NOON)

    instances = [{"instanceID": an_id(1)}, {"instanceID": INSTANCE, "version": "v1.33.1"}]
    assert (listing.subresource, listing.body) == ("status", {"status": {"instances": instances}})
    assert list(nudge.body["metadata"]["annotations"]) == [NUDGE_ANNOTATION]


def test_a_pool_that_is_up_to_date_is_not_written_to():
    pool = an(AWSMachinePool, status={"instances": [{"instanceID": INSTANCE, "version": "v1.33.1"}]})

    assert cluster_api.update_pool(pool, {INSTANCE: None}, NOON) == []


def test_a_crash_between_the_list_and_the_nudge_is_made_up_for_once():
    parts = {"providerIDList": [an_id(9)]}, {"instances": [{"instanceID": INSTANCE}]}

    (nudge,) = cluster_api.update_pool(an(AWSMachinePool, *parts), {INSTANCE: None}, NOON)

    nudged = an(AWSMachinePool, *parts, **nudge.body["metadata"])
    assert cluster_api.update_pool(nudged, {INSTANCE: None}, NOON) == []
