"""Checks that the functions have their rights in a cluster, and that the admission policies bound them."""

from collections import defaultdict

from nodetender.errors import Refused
from nodetender.kube import rbac
from nodetender.kube.admission import NODE_POLICY, POD_POLICY
from nodetender.kube.api import Api
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import admission, rights, terminal
from nodetender_cli.doctor.finding import Check, fail, ok, warn
from nodetender_cli.rights import Right
from nodetender_cli.session import CliSession

_GRANT = "Run `nodetender grant`."


def rbac_rights(session: CliSession, cluster: LiveCluster) -> Check:
    with_policy = admission.is_served(cluster.api)
    needed = list(
        rights.granted_by(rbac.manifests(session.settings, cluster.config, with_policy=with_policy))
    )
    missing = [right for right in needed if not rights.is_held(cluster.api, right)]
    printing = f"nodetender grant --print --cluster {cluster.name}{session.same_settings}"
    printing += "" if with_policy else " --without-policy"
    fixes = [f"Run `nodetender grant`, or apply what `{printing}` prints."]
    if not session.knows_settings:
        fixes.append("If the stack has a settings file, pass it with --config: it may need fewer rights.")

    if not missing:
        yield ok(f"all {len(needed)} rights are held")
    elif missing == needed:
        yield fail("nothing is granted", *fixes)
    elif any(right.role not in rbac.LOST_WITHOUT for right in missing):
        yield fail(_in_words(missing), *fixes)
    else:
        lost = dict.fromkeys(rbac.LOST_WITHOUT[right.role] for right in missing)
        yield warn(f"{_in_words(missing)}. Nodes are drained, but {'; '.join(lost)}", *fixes)


def admission_policy(cluster: LiveCluster) -> Check:
    api = cluster.api
    is_needed = any(rights.is_held(api, right) for right in rights.to_patch("pods", "pods/status"))
    danger = "so the consumer could change any pod"
    if not admission.is_served(api):
        if is_needed:
            yield fail(f"Kubernetes before 1.30 has no admission policies, {danger}", _GRANT)
        else:
            yield warn(admission.WITHOUT_POLICY, "Upgrade the cluster, and run `nodetender grant` again.")
        return

    if differences := admission.differences(api, POD_POLICY):
        fix = "Run `nodetender grant`. If it does not mend a changed object, delete that object first."
        said = "; ".join(differences)
        yield fail(f"{said}, {danger}", fix) if is_needed else warn(said, fix)
    elif differences := admission.differences(api, NODE_POLICY):
        yield warn(f"{'; '.join(differences)}, so the consumer could change any field of a Node", _GRANT)
    elif not is_needed:
        yield ok("installed")
    else:
        yield from _is_in_force(api, danger, with_service_account=bool(cluster.config.kubeconfig_secret))


def cordon(cluster: LiveCluster) -> Check:
    """Says nothing where the consumer may not cordon at all: that is `rbac_rights`'s finding."""
    if not any(rights.is_held(cluster.api, right) for right in rights.to_patch("nodes")):
        return
    try:
        reply = admission.try_cordon(cluster.api)
    except Refused as refused:
        yield warn(f"not tried: {terminal.cause(refused)}", "Run doctor as a cluster admin.")
        return
    if not reply or reply.ok:
        yield ok("accepted as a dry run" if reply else "no Node to try it on")
    elif admission.is_refusal_by(NODE_POLICY, reply.message):
        unbind = f"Until then: kubectl delete validatingadmissionpolicybinding {NODE_POLICY}"
        yield fail(f"refused as a dry run: {reply.message}", admission.WEBHOOK_ADVICE, unbind)
    else:
        fix = f"Mend what refused it, or exempt the group {rbac.CONSUMER_GROUP}."
        yield fail(f"refused as a dry run: {reply.message}", fix)


def _is_in_force(api: Api, danger: str, *, with_service_account: bool) -> Check:
    try:
        holds = admission.holds_for_pods(api, with_service_account=with_service_account)
    except Refused as refused:
        fix = "Run doctor as a cluster admin, once the functions have their rights."
        yield warn(f"installed, but not tried: {terminal.cause(refused)}", fix)
        return
    if holds:
        yield ok("in force")
    else:
        yield fail(f"installed, but it did not refuse a dry run, {danger}", admission.NOT_IN_FORCE_ADVICE)


def _in_words(missing: list[Right]) -> str:
    by_subject = defaultdict(list)
    for right in missing:
        by_subject[f"{right.subject['kind']} {right.subject['name']}"].append(str(right))
    return "; ".join(f"{who} may not {', '.join(what)}" for who, what in by_subject.items())
