"""Karpenter and the EBS driver share our rate limits, so a storm must fit inside them."""

import pytest

from nodetender.aws.autoscaling import AutoScaling
from nodetender.aws.ec2 import Ec2
from nodetender.errors import Failure


@pytest.mark.parametrize(
    ("call", "burst", "per_second", "code"),
    [
        (lambda aws: Ec2(aws).by_explicit_id("i-00000000"), 100, 20, "RequestLimitExceeded"),
        (lambda aws: AutoScaling(aws).terminate_hooks("workers", []), 50, 10, "Throttling"),
    ],
    ids=["EC2", "Auto Scaling"],
)
def test_the_local_aws_allows_a_burst_and_then_a_steady_rate(world, call, burst, per_second, code):
    aws = world.fleet_of(world.stack.sweep).aws
    world.limit_aws()

    with world.clock_standing():
        for allowed in (burst, per_second):
            for _ in range(allowed):
                call(aws)
            with pytest.raises(Failure, match=code):
                call(aws)
            world.skip(1)
