"""The rights inside a cluster follow from the settings."""

import pytest

from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_cli.rights import granted_by

SECRET = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:edge"


def manifests(with_policy=True, **cluster):
    settings = Settings(clusters=[{"name": "prod", **cluster}])
    return rbac.manifests(settings, settings.clusters[0], with_policy=with_policy)


def rights(group=rbac.CONSUMER_GROUP, **options):
    granted = granted_by(manifests(**options))
    return {(right.verb, right.resource) for right in granted if right.subject["name"] == group}


def test_the_sweep_can_only_read():
    assert {verb for verb, _ in rights(rbac.SWEEP_GROUP)} == {"get", "list"}


def test_the_consumer_has_no_wildcard_and_no_secret():
    assert not {word for right in rights() for word in right} & {"*", "secrets", "escalate", "bind"}


def test_pods_can_be_deleted_only_where_some_policy_deletes_at_the_deadline():
    off = {"delete_at_deadline": False}
    one_pool = [{"match": {"pool": "web"}, "policy": {"delete_at_deadline": True}}]

    assert rights() - rights(policy=off) == {("delete", "pods"), ("patch", "pods/status")}
    assert rights(policy=off, overrides=one_pool) == rights()


def test_features_that_are_off_add_no_right():
    off = {"replace_first": False}
    both_off = off | {"delete_at_deadline": False}

    assert rights() - rights(policy=off) == {
        ("patch", "pods"),
        ("get", "replicasets"),
        ("list", "replicasets"),
        ("get", "deployments"),
    }
    assert rights(rbac.SWEEP_GROUP) - rights(rbac.SWEEP_GROUP, policy=off) == {("list", "pods")}
    assert not [one for one in granted_by(manifests(policy=both_off)) if one.role == rbac.POD_ROLE]


def test_a_dry_run_has_the_rights_that_it_tries_out():
    assert rights(policy={"mode": "dry-run"}) == rights()


def test_an_ignored_cluster_allows_no_write_but_to_our_own_lease():
    writes = {resource for verb, resource in rights(policy={"mode": "ignore"}) if verb not in ("get", "list")}
    leases = [
        right for right in granted_by(manifests()) if right.resource == "leases" and right.verb != "get"
    ]

    assert writes == {"leases"}
    assert {right.name for right in leases} == {rbac.LEASE_NAME}


def test_without_the_admission_policy_no_pod_can_be_patched():
    assert not {("patch", "pods"), ("patch", "pods/status")} & rights(with_policy=False)
    assert ("list", "pods") not in rights(rbac.SWEEP_GROUP, with_policy=False)
    assert not [one for one in manifests(with_policy=False) if "Admission" in one["kind"]]


def test_the_admission_policies_are_applied_before_any_right():
    assert manifests()[:4] == rbac.admission_policies()


@pytest.mark.parametrize("cluster", [{}, {"kubeconfig_secret": SECRET}])
def test_a_service_account_exists_only_for_a_kubeconfig(cluster):
    assert any(one["kind"] == "ServiceAccount" for one in manifests(**cluster)) == bool(cluster)
