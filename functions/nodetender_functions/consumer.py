"""The function behind both queues."""

from typing import Any

from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.typing import LambdaContext

from nodetender.aws.clients import Aws
from nodetender.consumer.run import Consumer
from nodetender_functions.wiring import wire

consumer = Consumer(*wire(Aws()))


def handler(event: dict[str, Any], context: LambdaContext) -> PartialItemFailureResponse:
    return consumer.consume(event["Records"], context.get_remaining_time_in_millis() / 1000)
