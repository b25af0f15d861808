"""`nodetender preflight`: what `make deploy` checks and asks before it changes anything."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from nodetender.errors import Failure, SettingsError
from nodetender.settings import Settings
from nodetender.settings import file as settings_file
from nodetender.settings.contradictions import contradictions
from nodetender_cli import doctor, drift, terminal
from nodetender_cli.deployed import Deployed, every_installation
from nodetender_cli.doctor import access, stack
from nodetender_cli.doctor.finding import Check, Finding, fail, findings, ok, warn
from nodetender_cli.session import CliSession, Purpose


def run(arguments: Namespace) -> bool:
    settings = settings_file.load_to_deploy(arguments.config, arguments.cluster)
    # Here --stack names a stack that may not exist yet, so the session must not look for it.
    session = CliSession(Namespace(**vars(arguments) | {"stack": None}), Purpose.PREPARE, asks_stack=False)
    place = _place(session, settings)
    installations = every_installation(session.aws)
    session.deployed = next((one for one in installations if one.stack == arguments.stack), None)

    with terminal.progress(f"Checking stack {arguments.stack} in {place}"):
        found = [
            *findings(None, "settings", _contradictions(settings)),
            *findings(None, "bootstrap", stack.bootstrap(session, required=True)),
            *findings(None, "stack", _stack(session.deployed, settings, arguments.stack)),
            *_in_clusters(session),
        ]
        risks = list(_risks(session, settings, installations))
    if arguments.json:
        terminal.as_json({"findings": found, "risks": risks})
    else:
        doctor.show(found)
    if not doctor.is_sound(found):
        raise Failure("the deploy would not work, so nothing was changed")
    for risk in risks:
        terminal.note(risk)
    if risks and not arguments.yes:
        _confirm()
    return True


def _place(session: CliSession, settings: Settings) -> str:
    if not (region := session.aws.region):
        raise Failure(f"no Region is chosen. Run: export AWS_REGION={settings.region or 'REGION'}")
    try:
        account = session.account
    except Failure as failure:
        raise Failure(f"{failure}. Set AWS_PROFILE, or sign in: `aws login` or `aws sso login`.") from failure
    if why := settings.out_of_place(account, region):
        raise SettingsError(f"{why}. Set AWS_PROFILE or AWS_REGION.")
    return f"{account}/{region}"


def _contradictions(settings: Settings) -> Check:
    for fault in contradictions(settings):
        yield warn(fault.line(""), "Mend the settings; `nodetender validate` checks them.")


def _stack(deployed: Deployed | None, settings: Settings, name: str) -> Check:
    if not deployed:
        yield ok(f"{name} will be created")
    elif deployed.status.endswith(("_IN_PROGRESS", "ROLLBACK_FAILED", "DELETE_FAILED")):
        events = f"aws cloudformation describe-stack-events --stack-name {name}"
        yield fail(f"{name} is {deployed.status}, and takes no update", events)
    else:
        changes = terminal.some(list(drift.differences(settings, deployed.settings)), "; ")
        yield ok(f"{name} will be updated: {changes or 'the settings stay'}")


def _in_clusters(session: CliSession) -> Iterator[Finding]:
    for cluster in session.settings.clusters:
        mode = access.authentication(session, cluster, required=True)
        yield from findings(cluster.name, "authentication", mode)
        yield from findings(cluster.name, "endpoint", access.endpoint(session, cluster, {}))


def _risks(session: CliSession, settings: Settings, installations: list[Deployed]) -> Iterator[str]:
    """What a deploy would do that may well not be meant."""
    wanted = [cluster.name for cluster in settings.clusters]
    for other in installations:
        if other is not session.deployed:
            yield from _overlap(other, wanted)
    if not (deployed := session.deployed):
        return
    if dropped := [name for name in deployed.cluster_names if name not in wanted]:
        yield f"Stack {deployed.stack} would stop serving {', '.join(dropped)}. Nothing would drain there."
    if deployed.unknown_settings:
        yield f"The settings of a newer release would be lost: {', '.join(deployed.unknown_settings)}."
    # As when deploying from another folder. It would end a dry run.
    bare = Settings.model_validate({"clusters": [one.name for one in deployed.settings.clusters]})
    if not session.has_settings_file and (lost := list(drift.differences(bare, deployed.settings))):
        keys = terminal.some([difference.partition(" ")[0] for difference in lost])
        yield f"There is no settings file here, so these would go back to their defaults: {keys}."


def _overlap(other: Deployed, wanted: list[str]) -> Iterator[str]:
    try:
        both = [name for name in wanted if name in other.cluster_names]
    except Failure as failure:
        yield f"Stack {other.stack} may already serve these clusters: {failure}"
        return
    if both:
        yield f"Stack {other.stack} already serves {', '.join(both)}. Two stacks would both act there."


def _confirm() -> None:
    print("Type yes to go on: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() != "yes":
        raise Failure("not confirmed, so nothing was changed. In a script, pass --yes (to make, YES=1).")
