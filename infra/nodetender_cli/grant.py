"""`nodetender grant`: gives the functions the rights that the settings call for, and no others."""

import json
from argparse import Namespace
from dataclasses import dataclass

import yaml

from nodetender.errors import Failure, SettingsError
from nodetender.kube import rbac
from nodetender.locate.fleet import LiveCluster
from nodetender.settings import AuthMethod, Settings
from nodetender.settings.file import DEFAULT_PATH
from nodetender_cli import entries, rights, terminal
from nodetender_cli.session import CliSession, Purpose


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
        _print(session.settings if named else Settings.model_validate({"clusters": ["any"]}), arguments.json)
        return True

    with terminal.progress(f"Granting in {', '.join(session.fleet.clusters)}"):
        results = session.in_each(lambda cluster: _grant(session, cluster))
    if arguments.json:
        terminal.as_json(results)
    elif results:
        rows = [(name, *item) for name, granted in results.items() for item in granted.objects.items()]
        terminal.table(rows, ["CLUSTER", "OBJECT", "RESULT"])
        for name, granted in results.items():
            for step in granted.to_do:
                terminal.say(terminal.text(f"To do for {name}: ", "yellow"), step)
    return not session.failed


def _print(settings: Settings, as_json: bool) -> None:
    # By way of JSON, because YAML would write a list that two manifests share as an alias.
    variants = {json.dumps(rbac.manifests(settings, cluster)) for cluster in settings.clusters}
    if len(variants) > 1:
        raise SettingsError("these clusters need different rights. Say which to print with --cluster.")
    manifests = json.loads(variants.pop())
    if as_json:
        terminal.as_json({"apiVersion": "v1", "kind": "List", "items": manifests})
    else:
        print(yaml.safe_dump_all(manifests, explicit_start=True, sort_keys=False), end="")


def _grant(session: CliSession, cluster: LiveCluster) -> Granted:
    api, config = cluster.api, cluster.config
    wanted = {rights.title(one): one for one in rbac.manifests(session.settings, config)}
    unwanted = [
        one for one in rights.every_manifest(session.settings, config) if rights.title(one) not in wanted
    ]
    # Removing the ServiceAccount voids its token for good, so that is never done on a guess.
    if not session.knows_settings and any(rights.exists(api, one) for one in unwanted):
        raise Failure(f"{cluster.name}: was granted for kubeconfig_secret. Pass its settings with --config.")

    objects = {title: rights.apply(api, manifest) for title, manifest in wanted.items()}
    objects |= {rights.title(one): "deleted" for one in reversed(unwanted) if rights.remove(api, one)}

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
    return Granted(objects, to_do)
