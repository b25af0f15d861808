"""The sweep tells of Nodes that would not be drained although nothing fails."""

from datetime import timedelta

import pytest

from nodetender.core.model.objects import PAUSED_ANNOTATION
from nodetender.core.model.pause import Pause
from nodetender_local import builders


def node_with(world, provider_id, **options):
    node = builders.node(builders.Instance(), **options)
    return world.cluster.create(node | {"spec": {"providerID": provider_id}})


def test_the_sweep_counts_uncovered_nodes_but_not_those_left_alone(world):
    world.plain_node()
    node_with(world, "k3s://ignored", annotations={"nodetender.io/ignore": "true"})
    world.sweep()
    assert world.count("UncoveredNodes") == 0

    for provider_id in ("k3s://edge", "", builders.Instance(zone="ap-south-1a").provider_id):
        node_with(world, provider_id)
    world.sweep()

    assert world.count("UncoveredNodes") == 3
    [line] = world.logged("Nodes are not covered")
    assert (line["cluster"], len(line["causes"])) == ("red", 3)


@pytest.mark.parametrize(("here", "elsewhere"), [(2, 0), (2, 1), (0, 5)])
def test_instances_in_another_account_are_counted_where_they_can_be(world, monkeypatch, here, elsewhere):
    monkeypatch.setattr("nodetender.sweep.coverage.IDS_PER_CALL", 6)  # three for each cluster
    world.configure(endpoint=world.cluster.endpoint, ca=world.cluster.ca)
    for _ in range(here):
        world.plain_node()
    for _ in range(elsewhere):
        node_with(world, builders.Instance().provider_id)

    world.sweep()

    assert world.count("UncoveredNodes") == elsewhere


@pytest.mark.parametrize(("hours", "long"), [(23, 0), (25, 1)])
def test_a_pause_of_a_day_is_counted(world, hours, long):
    pause = Pause(since=world.now() - timedelta(hours=hours))
    annotations = {PAUSED_ANNOTATION: pause.to_json()}
    world.cluster.create(
        builders.manifest(
            "coordination.k8s.io/v1", "Lease", "nodetender", namespace="kube-system", annotations=annotations
        )
    )

    world.sweep()

    assert world.count("LongPauses") == long


@pytest.mark.parametrize("tagged", [True, False])
def test_a_hook_whose_instance_seems_to_have_an_uncovered_node_is_told_of(world, tagged):
    instance, never_joined = world.instance(tagged=tagged), world.instance()
    name = instance.dns_name.partition(".")[0]
    node = node_with(world, f"k3s://{name}", name=name)

    world.scale_in(instance, never_joined)
    world.wait(10)

    [line] = [line for line in world.logged("decision") if line.get("error")]
    assert (line["instance"], line["node"], line["levelname"]) == (instance.id, name, "WARNING")
    assert (world.count("UncoveredNodes"), world.is_untouched(node)) == (1, True)
