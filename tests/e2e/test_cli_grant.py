"""`grant` and `release`, which put our rights into a cluster and take everything out again."""

import base64
import os

import yaml

from nodetender.core.steps.cluster_api import NUDGE_ANNOTATION
from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_cli import release
from nodetender_local import builders, events
from nodetender_local.waiting import wait_for
from tests.e2e.cli import RBAC, beat, join, name_of, new_namespace, nodetender, operated_stack  # noqa: F401
from tests.integration.world import LEASE, MARK

SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:k3s-AbCdEf"
BY_KUBECONFIG = {"clusters": [{"name": "red", "kubeconfig_secret": SECRET}]}
TOKEN = "/api/v1/namespaces/kube-system/secrets/nodetender-token"


def verbs(cluster, resource):
    roles = (cluster.get(f"{RBAC}/clusterroles/{name}") for name in ("nodetender", rbac.POD_ROLE))
    rules = [rule for role in roles for rule in role["rules"] or ()]
    return {verb for rule in rules if resource in rule["resources"] for verb in rule["verbs"]}


def our_rbac(cluster):
    kinds = ("clusterroles", "clusterrolebindings", "roles", "rolebindings")
    found = (one for kind in kinds for one in cluster.items(f"{RBAC}/{kind}"))
    policies = filter(None, map(cluster.find, rbac.admission_policies()))
    return [one for one in (*found, *policies) if name_of(one).startswith("nodetender")]


def test_print_needs_no_credentials_and_can_be_applied(red, monkeypatch):
    for name in [name for name in os.environ if name.endswith(("_ACCESS_KEY", "_KEY_ID", "_REGION"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    settings = Settings(clusters=["prod"])

    done = nodetender("grant", "--print")

    printed = list(yaml.safe_load_all(done.out))
    assert printed == rbac.manifests(settings, settings.clusters[0])
    assert "&id" not in done.out
    assert all(red.apply(manifest) for manifest in printed)


def test_print_does_not_mix_clusters_that_need_different_rights():
    settings = {"clusters": ["red", {"name": "blue", "policy": {"mode": "ignore"}}]}

    assert "--cluster" in nodetender("grant", "--print", settings=settings).error
    printed = nodetender("grant", "--print", "--cluster", "blue", settings=settings).out
    assert "pods/eviction" not in str([one.get("rules") for one in yaml.safe_load_all(printed)])


def test_grant_works_before_there_is_a_stack_and_again_changes_nothing(stack, red, monkeypatch):
    monkeypatch.setattr(stack.aws, "stacks", [])
    for found in our_rbac(red):
        red.delete(found)

    first, second = (nodetender("grant", "--cluster", "red", "--json").json["red"] for _ in range(2))

    assert set(first["objects"].values()) == {"created"}
    assert set(second["objects"].values()) == {"unchanged"}
    assert len(our_rbac(red)) == len(first["objects"])


def test_rights_narrow_with_the_settings(red):
    assert verbs(red, "pods") == {"list", "patch", "delete"}

    nodetender("grant", settings={"clusters": ["red"], "policy": {"delete_at_deadline": False}})
    assert verbs(red, "pods") == {"list", "patch"}

    nodetender("grant", settings={"clusters": ["red"], "policy": {"mode": "ignore"}})
    assert (verbs(red, "pods"), verbs(red, "nodes")) == (set(), {"get", "list"})
    assert not red.get(f"{RBAC}/namespaces/default/roles/nodetender")["rules"]


def test_a_service_accounts_token_is_never_shown_and_goes_only_when_the_settings_say(red):
    nodetender("grant", settings=BY_KUBECONFIG)
    token = wait_for(lambda: red.get(TOKEN).get("data", {}).get("token"), "the token")

    done = nodetender("grant", settings=BY_KUBECONFIG)
    assert f"Store in {SECRET}" in done.out
    assert token not in done.out + done.err
    assert base64.b64decode(token).decode() not in done.out + done.err

    assert "--config" in nodetender("grant", "--cluster", "red").error
    assert red.find(TOKEN)
    assert nodetender("grant", settings={"clusters": ["red"]}).status == 0
    assert not red.find(TOKEN)


def test_grant_makes_the_access_entries_that_doctor_misses_in_another_region(
    stack, deploy, blue, monkeypatch
):
    monkeypatch.setattr(stack.aws.eks["blue"], "region", "eu-west-2")
    settings = {"clusters": [{"name": "blue", "region": "eu-west-2"}]}
    wanted = dict(blue.access)
    blue.access.clear()
    deploy(settings)

    assert "the stack cannot make entries in another Region" in nodetender("doctor").out
    assert nodetender("grant", settings=settings).status == 0

    assert blue.access == {arn: wanted[arn] for arn in (stack.consumer.role.arn, stack.sweep.role.arn)}


def test_grant_spells_out_the_mappings_that_it_cannot_make(stack, red, blue):
    role = "arn:aws:iam::444455556666:role/tender"
    own = {"name": "blue", "endpoint": blue.endpoint, "ca": blue.ca}

    done = nodetender("grant", settings={"clusters": [{"name": "red", "role_arn": role}, own]})

    assert f"Let {stack.consumer.role.arn} and {stack.sweep.role.arn} assume {role}" in done.out
    assert f"--cluster-name red --principal-arn {role} --kubernetes-groups nodetender\n" in done.out
    assert (
        f"rolearn: {stack.sweep.role.arn}, username: nodetender-sweep, groups: [nodetender-sweep]" in done.out
    )


def test_release_takes_out_what_we_added_and_nothing_else(stack, red):
    stopped, fenced = join(stack, red)
    retiring, theirs = join(stack, red)
    _, damaged = join(stack, red, annotations={MARK: "{"})
    theirs = red.patch(theirs, {"spec": {"unschedulable": True}})
    pool = red.create(builders.aws_machine_pool(builders.unique("pool"), annotations={NUDGE_ANNOTATION: "a"}))
    group = builders.auto_scaling_group(stack.aws, retiring)
    stack.aws.ec2.set_state(stopped.id, "stopped")
    stack.put(events.state_change(stopped.id, "stopped"), events.maintenance(retiring.id))
    wait_for(lambda: stack.changes.pump() and red.get(fenced)["spec"].get("taints") and red.find(LEASE))
    beat(stack)

    done = nodetender("release", "red", typed="red\n")
    stack.changes.queue.hurry()
    assert stack.changes.pump()  # the follow-ups are still there, and must not mark again

    assert done.status == 0
    for before in (fenced, theirs, damaged):
        after = red.get(before)
        assert after["spec"] == before["spec"]
        for key in ("labels", "annotations"):
            assert after["metadata"].get(key) == before["metadata"].get(key)
    assert (our_rbac(red), red.find(LEASE), red.get(pool)["metadata"].get("annotations")) == ([], None, None)
    left = done.out.partition("Left for you:")[2]
    assert f"kubectl annotate node {name_of(damaged)}" in left
    assert f"delete-lifecycle-hook --auto-scaling-group-name {group}" in left
    assert f"The access entry of {stack.consumer.role.arn}" in left
    assert "still serves red" in left


def test_release_does_not_advise_deleting_a_hook_that_another_handler_answers(stack, deploy, red):
    deploy({"clusters": ["red"], "hooks": ["theirs"]})
    group = builders.auto_scaling_group(
        stack.aws, join(stack, red)[0], hooks=("theirs", "nodetender"), launch_hooks=("nodetender-launch",)
    )
    handler = red.create(builders.deployment("aws-node-termination-handler", 0, new_namespace(red)))

    beside_it = nodetender("release", "red", "--yes").out
    red.delete(handler)
    alone = nodetender("release", "red", "--yes").out

    delete = f"delete-lifecycle-hook --auto-scaling-group-name {group} --lifecycle-hook-name"
    assert f"{delete} nodetender\n" in beside_it
    assert f"{delete} nodetender-launch\n" in beside_it
    assert f"{delete} theirs" not in beside_it
    assert f"If nothing else answers it: aws autoscaling {delete} theirs" in alone


def test_release_changes_nothing_unless_it_is_confirmed(red):
    before = our_rbac(red)

    for typed in ("", "yes\n"):
        assert "not confirmed" in nodetender("release", "red", typed=typed).error

    assert our_rbac(red) == before


def test_release_keeps_the_marks_while_another_binding_lets_the_functions_write(stack, red, monkeypatch):
    monkeypatch.setattr(release, "REVOKE_SECONDS", 0)
    instance, node = join(stack, red)
    stack.put(events.spot_warning(instance.id))
    stack.warnings.pump()
    binding = builders.manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", builders.unique("own"))
    binding["roleRef"] = {"kind": "ClusterRole", "name": "cluster-admin"}
    binding["subjects"] = [{"kind": "Group", "name": "nodetender"}]
    red.create(binding)

    try:
        done = nodetender("release", "red", "--yes")
    finally:
        red.delete(binding)

    assert "can still patch nodes" in done.error
    assert MARK in red.get(node)["metadata"]["annotations"]
    assert all(map(red.find, rbac.admission_policies()))
