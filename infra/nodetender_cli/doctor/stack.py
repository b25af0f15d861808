"""Checks of the account and the stack."""

from collections.abc import Mapping
from datetime import UTC, datetime

from nodetender import __version__
from nodetender.aws.clients import calling, error_code
from nodetender.errors import Failure
from nodetender_cli import terminal
from nodetender_cli.deployed import Canary, Deployed
from nodetender_cli.doctor.finding import Check, fail, ok, warn
from nodetender_cli.session import CliSession

_BOOTSTRAP_VERSION = "/cdk-bootstrap/hnb659fds/version"  # under CDK's default qualifier


def bootstrap(session: CliSession, *, required: bool = False) -> Check:
    where = f"aws://{session.account}/{session.aws.region}"
    try:
        with calling("read CDK's bootstrap version"):
            version = session.aws.client("ssm").get_parameter(Name=_BOOTSTRAP_VERSION)["Parameter"]["Value"]
    except Failure as failure:
        if error_code(failure) != "ParameterNotFound":
            raise
        if session.deployed:
            yield ok("not CDK's default one, but the stack is deployed")
        else:
            yield (fail if required else warn)(
                f"{where} is not bootstrapped for CDK",
                f"npx aws-cdk bootstrap {where}",
                "Or deploy without CDK: nodetender export DIR",
            )
    else:
        yield ok(f"version {version} in {where}")


def stack(session: CliSession, *, expected: bool) -> Check:
    if not (deployed := session.deployed):
        verdict = fail if expected else warn
        yield verdict(
            f"not deployed in {session.aws.region}", "Run `make deploy`, or `cdk deploy` in your app."
        )
    elif deployed.status in ("CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE"):
        yield ok(f"{deployed.stack} in {session.aws.region}")
    else:
        events = f"aws cloudformation describe-stack-events --stack-name {deployed.stack}"
        yield warn(f"{deployed.stack} is {deployed.status}", events)


def canary(deployed: Deployed, canaries: Mapping[str, Canary]) -> Check:
    if not canaries:
        consumer = deployed.outputs["ConsumerName"]
        yield fail(
            "no canary has come lately, so a warning would not either",
            "Right after a deploy, run `nodetender doctor --wait`.",
            f"Are both enabled? aws lambda list-event-source-mappings --function-name {consumer}",
            f"Look for the consumer's errors: aws logs tail {deployed.outputs['LogGroupName']}",
            "See that the canary's rule, which has Heartbeat in its name, is enabled in EventBridge.",
        )
        return
    age = datetime.now(UTC) - max(canary.time for canary in canaries.values())
    yield ok(f"a canary came {max(age.total_seconds(), 0):.0f} s ago")


def version(canaries: Mapping[str, Canary]) -> Check:
    """As the consumer itself last logged it."""
    if not canaries:
        return
    running = max(canaries.values(), key=lambda canary: canary.time).version
    if running == __version__:
        yield ok(running)
    else:
        yield warn(
            f"the functions run {running}, but this command is {__version__}, and judges by its own rules",
            "Upgrade whichever is older: this command, or the stack by deploying.",
        )


def drift(session: CliSession, deployed: Deployed) -> Check:
    if deployed.unknown_settings:
        yield warn(
            f"only a newer release can read these settings: {terminal.some(deployed.unknown_settings)}",
            "Upgrade nodetender on this machine.",
        )
    if session.drift:
        yield warn(
            f"the local file differs from the stack: {terminal.some(session.drift, '; ')}",
            "Deploy the file, or bring it up to date. `nodetender doctor --config FILE` checks by the file.",
        )
    elif session.has_settings_file:
        yield ok("the local file agrees with the stack")


def dead_letters(deployed: Deployed) -> Check:
    url = deployed.outputs["DeadLetterQueueUrl"]
    with calling("count the dead letters"):
        queue = deployed.aws.client("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=["All"])
    attributes = queue["Attributes"]
    count = sum(int(attributes[f"ApproximateNumberOfMessages{kind}"]) for kind in ("", "NotVisible"))
    if not count:
        yield ok("none")
        return
    yield fail(
        f"{count} in the queue",
        f"Read their causes: aws sqs receive-message --queue-url {url} --message-attribute-names All",
        f"Fix those and drop them; the sweep makes up for them: aws sqs purge-queue --queue-url {url}",
    )
