"""`audit`, on workloads that the real controllers run."""

import pytest

from nodetender_local import builders
from nodetender_local.kube.client import has_condition
from nodetender_local.waiting import wait_for
from tests.e2e.cli import join, name_of, new_namespace, nodetender, operated_stack  # noqa: F401

RECREATE = {"strategy": {"type": "Recreate"}}
CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


class Shop:
    """A namespace, and two Nodes of its own."""

    def __init__(self, stack, cluster):
        self.cluster, self.namespace = cluster, new_namespace(cluster)
        self.labels = {"shop": self.namespace}
        self.nodes = [name_of(join(stack, cluster, labels=self.labels)[1]) for _ in range(2)]
        self.made = []

    def run(self, build, app, replicas=1, spec=None, spread=False, **pod_spec):
        """On the first Node, unless it is spread over both."""
        apart = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"}
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
        where = {"affinity": affinity, "nodeSelector": self.labels} if spread else {"nodeName": self.nodes[0]}
        manifest = build(app, replicas, self.namespace, **where, **pod_spec)
        manifest["spec"] |= spec or {}
        self.made.append(made := self.cluster.create(manifest))
        wait_for(lambda: self.cluster.get(made)["status"].get("readyReplicas") == replicas, f"{app} to start")

    def guard(self, app, healthy, min_available):
        pdb = self.cluster.create(
            builders.disruption_budget(app, self.namespace, min_available=min_available)
        )
        wait_for(lambda: self.cluster.get(pdb)["status"].get("currentHealthy") == healthy, "the PDB's status")

    def audit(self, *arguments, **options):
        return nodetender("audit", "--cluster", "red", "-l", f"shop={self.namespace}", *arguments, **options)

    def harms(self, *arguments, **options):
        done = self.audit("--json", *arguments, **options)
        found = done.json["red"]["findings"]
        assert done.status == bool(found)
        return {(one["workload"].partition("/")[2], one["harm"]): one["cure"] for one in found}


@pytest.fixture
def shop(stack, red):
    yield (shop := Shop(stack, red))
    for made in shop.made:
        red.delete(made)


def test_workloads_that_survive_give_no_finding(shop):
    shop.run(builders.deployment, "single")
    shop.run(builders.deployment, "guarded")
    shop.guard("guarded", 1, min_available=1)
    shop.run(builders.stateful_set, "spread", 2, spread=True)
    shop.run(builders.stateful_set, "in-turn", 2)
    shop.guard("in-turn", 2, min_available=1)

    assert shop.harms() == {}
    assert shop.audit().out == "red: Nodes reclaimed in turn: 2. Workloads hurt: 0.\n"


def test_each_harm_is_found_with_its_cure(shop, red):
    shop.run(builders.deployment, "recreated", spec=RECREATE)
    shop.run(builders.deployment, "mounted", **CLAIM)
    shop.run(builders.deployment, "huddled", 4)
    shop.run(builders.stateful_set, "db", 2, spread=True, terminationGracePeriodSeconds=90)
    shop.guard("db", 2, min_available=2)
    shop.run(builders.stateful_set, "broker", 2, spread=True, terminationGracePeriodSeconds=300)
    bare = red.create(builders.pod(shop.nodes[1], "bare", shop.namespace))
    wait_for(lambda: has_condition(red.get(bare), "Ready"))

    harms = shop.harms()

    cures = {
        ("recreated", "goes-dark"): "maxSurge: 1",
        ("mounted", "goes-dark"): "a second replica",
        ("huddled", "goes-dark"): "spread its pods",
        ("db", "past-pdb"): "let PodDisruptionBudget db allow",
        ("db", "short-grace"): "let PodDisruptionBudget db allow",
        ("broker", "short-grace"): "keep it off Spot",
        ("bare", "goes-dark"): "under a Deployment",
    }
    assert harms.keys() == cures.keys()
    assert all(cure in harms[harm] for harm, cure in cures.items())
    assert "a pod gets 55 s of the 90 s that it asks for" in shop.audit().out


def test_it_goes_by_the_local_file_before_anything_is_deployed(stack, shop, monkeypatch):
    monkeypatch.setattr(stack.aws, "stacks", [])
    shop.run(builders.deployment, "web")

    harms = shop.harms(settings={"clusters": ["red"], "policy": {"replace_first": False}})

    assert harms == {("web", "goes-dark"): "set replace_first: true in the policy"}


def test_pods_on_nodes_outside_the_selector_keep_a_workload_serving(shop):
    shop.run(builders.stateful_set, "spread", 2, spread=True)

    done = nodetender("audit", "--cluster", "red", "--selector", f"kubernetes.io/hostname={shop.nodes[0]}")

    assert (done.status, "in turn: 1." in done.out) == (0, True)


@pytest.mark.parametrize(("selector", "says"), [("shpo=a", "no Node matches"), ("a b c", "HTTP 400")])
def test_a_mistaken_selector_does_not_pass(shop, selector, says):
    done = nodetender("audit", "--cluster", "red", "--selector", selector)

    assert (done.status, says in done.error) == (1, True)


def test_a_node_that_no_warning_can_reach_does_not_pass(red):
    red.create(builders.node(builders.Instance(), "edge") | {"spec": {"providerID": "k3s://edge"}})

    done = nodetender("audit", "--cluster", "red")

    assert (done.status, "no warning can be matched to edge" in done.out) == (1, True)
