"""Capacity Blocks, status checks, zonal shifts, launch hooks and stuck work, through the real bundle."""

import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from urllib3.exceptions import HTTPError

from nodetender.settings import Settings
from nodetender_local import builders, events
from nodetender_local.kube.client import ready_endpoints
from nodetender_local.kube.kubelet import SLOW_TO_START
from nodetender_local.stack import LocalStack
from nodetender_local.waiting import wait_for
from tests.integration.world import LEASE, MARK, ours_on, tidy

PATIENCE = 120  # seconds, for a busy machine


@pytest.fixture(scope="module")
def own_stack():
    settings = Settings(clusters=["green"], policy={"replace_drained": True, "load_balancer_wait": 0})
    with LocalStack(settings, schedules=False, region="eu-central-1") as stack:
        yield stack


@pytest.fixture
def site(own_stack):
    tidy(own_stack)
    yield Site(own_stack)
    assert not own_stack.dead_letters.peek()


class Site:
    def __init__(self, stack):
        self.stack, self.ec2, self.cluster = stack, stack.aws.ec2, stack.clusters["green"]
        self.namespace = self.cluster.create(builders.namespace(builders.unique("shop")))["metadata"]["name"]

    def join(self, **options):
        instance = self.ec2.launch("green", launched=datetime.now(UTC) - timedelta(days=1), **options)
        return instance, self.cluster.create(builders.node(instance))

    def pod(self, node, **options):
        owner = {"apiVersion": "example.com/v1", "kind": "App", "name": "app", "uid": "0", "controller": True}
        pod = builders.pod(node["metadata"]["name"], None, self.namespace, ownerReferences=[owner], **options)
        return self.cluster.create(pod)

    def shows(self, node):
        return ours_on(self.cluster.get(node))

    def notes(self, node, reason):
        chosen = f"involvedObject.uid={node['metadata']['uid']},reason={reason}"
        return [one["message"] for one in self.cluster.items(f"/api/v1/events?fieldSelector={chosen}")]

    def until(self, condition, what):
        return wait_for(condition, what, PATIENCE)

    def sweeping_until(self, condition, what, seconds=PATIENCE):
        def look():
            if not condition():
                self.stack.sweep_schedule.fire()
                threading.Event().wait(1)
            return condition()

        wait_for(look, what, seconds)


def test_a_capacity_blocks_instances_are_drained_from_its_warning_or_from_the_sweep(site):
    now = datetime.now(UTC)
    warned = site.ec2.reserve_block(now + timedelta(minutes=40))
    unwarned = site.ec2.reserve_block(now + timedelta(minutes=70), ultraserver=True)
    nodes = [site.join(block=block)[1] for block in (warned, warned, unwarned, None)]
    pods = [site.pod(node) for node in nodes]

    warning = events.capacity_block_warning(warned.id, warned.end)
    site.stack.put(warning, warning | {"detail-type": "Capacity Block Reservation Expiration Warning"})
    site.until(lambda: not any(map(site.cluster.find, pods[:2])), "the warned block's pods to go")
    assert site.shows(nodes[2]) == set()

    site.sweeping_until(lambda: not site.cluster.find(pods[2]), "the UltraServer's pod to go")
    assert site.cluster.get(nodes[3]) == nodes[3]


def test_a_failed_check_cordons_and_a_zonal_shift_keeps_that_cordon_until_it_ends(site):
    instance, node = site.join()
    site.ec2.failed_checks[instance.id]["attached-ebs"] = datetime.now(UTC) - timedelta(minutes=3)
    site.sweeping_until(lambda: site.shows(node) == {"cordoned", "marked"}, "the cordon")

    arc, arn = site.stack.client("arc-zonal-shift"), site.stack.aws.eks["green"].description["arn"]
    zone_id = site.ec2.zone_id(instance.zone)
    shift = arc.start_zonal_shift(resourceIdentifier=arn, awayFrom=zone_id, expiresIn="1h", comment="drill")
    site.stack.consumer.cool_down()  # a container keeps the service's answer for some seconds
    site.stack.sweep.cool_down()
    site.ec2.failed_checks.clear()
    site.sweeping_until(lambda: site.notes(node, "ZonalShift"), "the shift to be noticed")
    assert "cordoned" in site.shows(node)

    arc.cancel_zonal_shift(zonalShiftId=shift["zonalShiftId"])
    site.sweeping_until(lambda: site.shows(node) == set(), "the uncordon")


def test_a_launch_hook_continues_when_the_node_is_ready(site):
    tags = {"kubernetes.io/cluster/green": "owned"}
    group = builders.auto_scaling_group(site.stack.aws, launch_hooks=("nodetender-launch",), tags=tags)
    site.stack.client("autoscaling").set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=2)
    joins, never_joins = site.stack.aws.autoscaling.actions[-2:]

    site.cluster.create(builders.node(site.ec2.summary(joins.member.instance_id)))

    assert site.until(lambda: joins.result, "the hook") == "CONTINUE"
    assert (never_joins.result, never_joins.heartbeats) == (None, 0)


def test_a_dedicated_hosts_maintenance_that_a_pdb_blocks_is_told_and_cleared(site):
    instance, node = site.join()
    pod = site.pod(node, labels={"app": "db"})
    pdb = site.cluster.create(builders.disruption_budget("db", site.namespace))
    site.until(lambda: site.cluster.get(pdb)["status"].get("currentHealthy"), "the PDB's status")

    code, start = (
        "AWS_EC2_DEDICATED_HOST_POWER_MAINTENANCE_SCHEDULED",
        datetime.now(UTC) + timedelta(minutes=50),
    )
    event = events.maintenance(
        "h-0123456789abcdef0", instance.id, code=code, start=start, region=site.stack.region
    )
    site.stack.put(event, event)
    [note] = site.until(lambda: site.notes(node, "DrainBlocked"), "the Event")
    assert f"{site.namespace}/{pod['metadata']['name']} (PodDisruptionBudget db)" in note

    site.cluster.delete(pdb)
    site.until(lambda: site.notes(node, "DrainUnblocked"), "the Event that clears it")
    assert len(site.notes(node, "DrainBlocked")) == 1


def record_endpoints(cluster, slices):
    """Those of each version of the slice from now on, until its cluster ends."""
    versions = []

    def watch():
        with suppress(HTTPError):
            for change in cluster.watch(slices):
                versions.append(ready_endpoints(change["object"]))

    threading.Thread(target=watch, daemon=True).start()
    return wait_for(lambda: versions, "the watch")


def test_12_retirements_among_20_nodes_finish_two_at_a_time_and_a_service_never_loses_its_endpoint(site):
    cluster, aws = site.cluster, site.stack.aws
    retiring = [site.join() for _ in range(12)]
    cluster.create(builders.service("web", site.namespace))
    cluster.create(builders.deployment("web", 1, site.namespace, annotations={SLOW_TO_START: "2"}))
    slices = f"/apis/discovery.k8s.io/v1/namespaces/{site.namespace}/endpointslices"
    site.until(lambda: any(map(ready_endpoints, cluster.items(slices))), "the endpoint")
    served_by = record_endpoints(cluster, slices)
    everyone = [*retiring, *(site.join() for _ in range(8))]
    tags = {"kubernetes.io/cluster/green": "owned", "nodetender.io/replace": "true"}
    name = builders.auto_scaling_group(aws, *(instance for instance, _ in everyone), hooks=(), tags=tags)
    group, joined = aws.autoscaling.autoscaling_groups[name], {instance.id for instance, _ in everyone}
    for instance, _ in retiring:
        site.ec2.schedule(instance.id, "instance-retirement", datetime.now(UTC) + timedelta(days=14))
    out_of_use = []

    def is_finished():
        """Meanwhile it stands in for the new instances' kubelets."""
        nodes = cluster.items("/api/v1/nodes")
        out_of_use.append(20 - sum(not node["spec"].get("unschedulable") for node in nodes))
        for id in {member.instance_id for member in list(group.instance_states)} - joined:
            cluster.create(builders.node(site.ec2.summary(id)))
            joined.add(id)
        is_calm = not any(MARK in node["metadata"].get("annotations", {}) for node in nodes)
        return len(joined) == 32 and is_calm and not cluster.get(LEASE)["metadata"].get("annotations")

    site.sweeping_until(is_finished, "the retirements to finish", 10 * PATIENCE)

    states = [site.ec2.get_instance(instance.id).state for instance, _ in everyone]
    assert states == ["terminated"] * 12 + ["running"] * 8
    assert (max(out_of_use), len(cluster.items("/api/v1/nodes")), group.desired_capacity) == (2, 20, 20)
    assert all(served_by)
    assert served_by[-1] != served_by[0]
