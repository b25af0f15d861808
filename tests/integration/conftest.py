import threading
from contextlib import closing

import pytest

from nodetender.consumer import run
from nodetender.settings import Settings
from nodetender_local.stack import LocalStack
from tests.integration.workloads import Workloads
from tests.integration.world import World, tidy

ARN = "arn:aws:{}:eu-west-1:123456789012:{}".format


def _world(stack, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", stack.aws.endpoint)
    # In Lambda a process is one container. This one also holds the stack's threads, and earlier tests'.
    monkeypatch.setattr(run, "MOST_IDLE_THREADS", run.MOST_IDLE_THREADS + threading.active_count())
    tidy(stack)
    with closing(World(stack)) as world:
        yield world
    tidy(stack)
    assert not [line for line in world.lines if line["exc_info"]], "the handler met a fault of its own"


@pytest.fixture
def world(stack, monkeypatch):
    """Its `cluster` is red."""
    yield from _world(stack, monkeypatch)


@pytest.fixture
def apps(world):
    """Workloads under the real controllers. It stops the world's clock between waits."""
    workloads = Workloads(world)
    yield workloads
    workloads.remove()


@pytest.fixture(scope="module")
def stack_with_every_option():
    """Options bring rights with them, so they need a stack that was synthesized with them on."""
    from nodetender_local.kube.certificates import Authority

    far = {"name": "far", "region": "ap-southeast-2", "role_arn": "arn:aws:iam::210987654321:role/tender"}
    own = {
        "name": "own",
        "endpoint": "https://127.0.0.1:1",
        "ca": Authority("own").pem,
        "cluster_id": "own.id",
    }
    settings = Settings(
        clusters=[
            far | {"karpenter_queue": ARN("sqs", "karpenter")},
            own,
            {"name": "k3s", "kubeconfig_secret": ARN("secretsmanager", "secret:k3s-AbCdEf")},
        ],
        policy={"replace_drained": True},
        track_instances=True,
        notifications={
            "events": True,
            "topic_arn": ARN("sns", "drains"),
            "webhook_secret": ARN("secretsmanager", "secret:chat-AbCdEf"),
        },
    )
    with LocalStack(settings, pollers=False, schedules=False, region="eu-west-1") as stack:
        # The right to read the secret stays. A test that wants the webhook must first give it a listener.
        unhooked = settings.notifications.model_copy(update={"webhook_secret": None})
        stack.settings = stack.settings.model_copy(update={"notifications": unhooked})
        yield stack


@pytest.fixture
def wide_world(stack_with_every_option, monkeypatch):
    """Its `cluster` is far."""
    yield from _world(stack_with_every_option, monkeypatch)
