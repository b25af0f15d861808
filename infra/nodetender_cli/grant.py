"""`nodetender grant`: gives the functions the rights that the settings call for, and no others."""

import json
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import yaml

from nodetender.core.model.policy import Mode
from nodetender.errors import Failure, Refused, SettingsError
from nodetender.kube import rbac
from nodetender.kube.admission import NODE_POLICY, POD_POLICY
from nodetender.kube.api import Api
from nodetender.kube.rbac import Manifest
from nodetender.locate.fleet import LiveCluster
from nodetender.settings import AuthMethod, Cluster, Settings
from nodetender.settings.file import DEFAULT_PATH
from nodetender_cli import admission, entries, rights, terminal
from nodetender_cli.released_pods import give_all_back
from nodetender_cli.session import CliSession, Purpose

IN_FORCE_SECONDS = 30

_, _NODE_BINDING = admission.objects(NODE_POLICY)


@dataclass(frozen=True)
class Granted:
    objects: dict[str, str]  # what happened to each
    to_do: list[str]


def run(arguments: Namespace) -> bool:
    # With a cluster named and no file, this prepares for `cdk deploy -c cluster=NAME`, whatever is deployed.
    is_named = arguments.cluster or arguments.context
    has_file = arguments.config or DEFAULT_PATH.exists()
    needs_no_stack = arguments.print or (is_named and not has_file)
    session = CliSession(arguments, Purpose.PREPARE, asks_stack=not needs_no_stack)
    if arguments.print:
        named = arguments.cluster or arguments.stack or has_file
        settings = session.settings if named else Settings.model_validate({"clusters": ["any"]})
        _print(settings, arguments.json, with_policy=not arguments.without_policy)
        return True

    with terminal.progress(f"Granting in {', '.join(session.fleet.clusters)}"):
        results = session.in_each(lambda cluster: _grant(session, cluster, arguments.without_policy))
    if arguments.json:
        terminal.as_json(results)
    elif results:
        rows = [(name, *item) for name, granted in results.items() for item in granted.objects.items()]
        terminal.table(rows, ["CLUSTER", "OBJECT", "RESULT"])
        for name, granted in results.items():
            for step in granted.to_do:
                terminal.say(terminal.text(f"To do for {name}: ", "yellow"), step)
    return not session.failed


def _print(settings: Settings, as_json: bool, *, with_policy: bool) -> None:
    # By way of JSON, because YAML would write a list that two manifests share as an alias.
    variants = {
        json.dumps(rbac.manifests(settings, one, with_policy=with_policy)) for one in settings.clusters
    }
    if len(variants) > 1:
        raise SettingsError("these clusters need different rights. Say which to print with --cluster.")
    manifests = json.loads(variants.pop())
    if with_policy:
        terminal.note("This is for Kubernetes 1.30 or later. For an older cluster, pass --without-policy.")
    if as_json:
        terminal.as_json({"apiVersion": "v1", "kind": "List", "items": manifests})
    else:
        print(yaml.safe_dump_all(manifests, explicit_start=True, sort_keys=False), end="")


def _grant(session: CliSession, cluster: LiveCluster, without_policy: bool) -> Granted:
    api, config = cluster.api, cluster.config
    wanted = {rights.title(one): one for one in rbac.manifests(session.settings, config)}
    unwanted = [
        one for one in rights.every_manifest(session.settings, config) if rights.title(one) not in wanted
    ]
    # Removing the ServiceAccount voids its token for good, so that is never done on a guess.
    if not session.knows_settings and any(rights.exists(api, one) for one in unwanted):
        raise Failure(f"{cluster.name}: was granted for kubeconfig_secret. Pass its settings with --config.")

    is_served = admission.is_served(api)
    to_do = [] if is_served else [f"Upgrade it, and grant again. {admission.WITHOUT_POLICY}"]
    if is_served and not without_policy:
        objects = _apply_with_policy(session.settings, cluster)
        if _acts_in(session.settings, config) and (refusal := _spare_cordons(api)):
            objects[rights.title(_NODE_BINDING)] = "left out"
            to_do.append(f"The policy for Nodes refused a cordon: {refusal}. {admission.WEBHOOK_ADVICE}")
    else:
        objects = _apply_last(api, rbac.manifests(session.settings, config, with_policy=False))
    objects |= {rights.title(one): "deleted" for one in reversed(unwanted) if rights.remove(api, one)}

    to_do += _let_functions_in(session, config, objects)
    return Granted(objects, to_do)


def _apply_with_policy(settings: Settings, cluster: LiveCluster) -> dict[str, str]:
    """The rights that the policy bounds come last, and only once it has been seen to refuse."""
    api, config = cluster.api, cluster.config
    full = rbac.manifests(settings, config)
    plain = rbac.manifests(settings, config, with_policy=False)
    bounded = [one for one in full if "rules" in one and one not in plain]
    objects = _apply(api, [one for one in full if one not in bounded])

    holds = partial(admission.holds_for_pods, api, with_service_account=bool(config.kubeconfig_secret))
    if differences := admission.differences(api, POD_POLICY):
        problem = f"{'; '.join(differences)}. Delete it, and run `nodetender grant` again."
    elif bounded and not _soon(holds):
        problem = f"the admission policy did not come into force. {admission.NOT_IN_FORCE_ADVICE}"
    else:
        return objects | _apply_last(api, bounded)
    _apply_last(api, plain)
    raise Failure(f"{cluster.name}: granted without the right to patch pods, because {problem}")


def _apply(api: Api, manifests: list[Manifest]) -> dict[str, str]:
    return {rights.title(one): rights.apply(api, one) for one in manifests}


def _apply_last(api: Api, manifests: list[Manifest]) -> dict[str, str]:
    """A consumer that is left without the right to patch pods cannot give back those that it released."""
    objects = _apply(api, manifests)
    rules = (rule for one in manifests for rule in one.get("rules", ()))
    if not any(rule["resources"] == ["pods"] and "patch" in rule["verbs"] for rule in rules):
        objects |= give_all_back(api)
    return objects


def _acts_in(settings: Settings, cluster: Cluster) -> bool:
    return any(policy.mode is not Mode.IGNORE for policy in settings.policies_in(cluster))


def _spare_cordons(api: Api) -> str | None:
    """Unbinds the policy for Nodes if it would refuse the consumer's own writes. Gives that refusal."""
    if not _soon(lambda: admission.holds_for_nodes(api) is not False):
        return None
    reply = admission.try_cordon(api)
    if not reply or not admission.is_refusal_by(NODE_POLICY, reply.message):
        return None
    rights.remove(api, _NODE_BINDING)
    return reply.message


def _soon(holds: Callable[[], bool]) -> bool:
    """An API server takes up new policies and new rights after a moment."""
    give_up = time.monotonic() + IN_FORCE_SECONDS
    while time.monotonic() < give_up:
        with suppress(Refused):
            if holds():
                return True
        time.sleep(0.2)
    return holds()


def _let_functions_in(session: CliSession, config: Cluster, objects: dict[str, str]) -> list[str]:
    """Adds the access entries that it makes to `objects`, and gives what is left to do."""
    region = session.aws.region
    elsewhere = entries.is_in_another_region(config, region)
    needs_roles = elsewhere or config.role_arn or config.auth_method is AuthMethod.AUTHENTICATOR
    deployed = session.deployed if needs_roles and region else None
    to_do = list(entries.by_hand(config, region, deployed))
    if elsewhere and deployed:
        for entry in entries.entries(config, region, deployed):
            objects[f"access entry {entry.principal}"] = entry.ensure(session.aws)
    elif needs_roles and not deployed:
        to_do.append(
            "The functions' roles come with the stack. Run `nodetender grant` again after deploying."
        )
    return to_do
