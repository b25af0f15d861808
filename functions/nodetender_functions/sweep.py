"""The function that runs every minute."""

from aws_lambda_powertools.utilities.typing import LambdaContext

from nodetender.aws.clients import Aws
from nodetender.sweep.repeats import Repeats
from nodetender.sweep.run import sweep
from nodetender.telemetry import Telemetry
from nodetender_functions.wiring import wire

fleet, deployment = wire(Aws(attempts=3, read_seconds=10))
telemetry, repeats = Telemetry(deployment.name), Repeats()


def handler(event: object, context: LambdaContext) -> None:
    sweep(fleet, deployment, telemetry, repeats, context.get_remaining_time_in_millis() / 1000)
