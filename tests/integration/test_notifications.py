"""What reaches people: a chat's webhook, and SNS subscribers who filter."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nodetender_local import builders
from tests.integration.conftest import ARN

SECRET = ARN("secretsmanager", "secret:chat-AbCdEf")
TOKEN = "T000/B000/s3cret"


@pytest.fixture
def world(wide_world):
    return wide_world


@pytest.fixture
def chat(world):
    """A webhook on loopback, whose URL is in the stack's secret."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.before_answering()
            self.send_response(server.status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.status, server.before_answering = [], 200, lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/services/{TOKEN}"
        server.store = lambda text: world.stack.client("secretsmanager").put_secret_value(
            SecretId=SECRET, SecretString=text
        )
        server.store(f"{server.url}\n")
        world.configure(notifications={"webhook_secret": SECRET})
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_chat_is_told_the_reason_the_account_and_the_region_of_a_start_and_an_end(world, chat):
    chat.store(json.dumps({"url": chat.url}))
    instance, node = world.plain_node()

    world.warn(instance)
    world.wait(60)

    started, finished = (post["text"] for post in chat.posts)
    assert "drained" in finished
    for part in (node["metadata"]["name"], "Spot interruption warning", "123456789012", "eu-west-1"):
        assert (part in started, part in finished) == (True, True)


def test_only_problems_leaves_out_a_routine_drain_and_a_pods_name_is_no_link(world, chat):
    world.configure(notifications={"webhook_secret": SECRET, "only": "Problems"})
    (calm, free), (troubled, guarded) = world.plain_node(), world.plain_node()
    world.pod(free)
    world.guarded_pod(guarded, "login.example.com")

    world.warn(calm)
    world.warn(troubled)
    world.wait(130)

    [post] = chat.posts
    assert "login[.]example[.]com" in post["text"]
    assert "example.com" not in post["text"]


@pytest.mark.parametrize("fault", ["refuses", "redirects", "is down", "no URL"])
def test_a_webhook_that_fails_fails_nothing_and_its_url_is_never_logged(world, chat, fault):
    chat.status = 307 if fault == "redirects" else 404
    if fault in ("is down", "no URL"):
        chat.store(f"http://127.0.0.1:1/{TOKEN}" if fault == "is down" else TOKEN)
    instance, node = world.plain_node()

    world.warn(instance)

    assert ("cordoned" in world.state_of(node), world.failed) == (True, [])
    assert world.count("SideEffectsFailed") == 1
    assert len(chat.posts) <= 1
    assert TOKEN not in repr(world.lines)


def test_a_chat_that_hangs_is_logged_and_holds_up_no_follow_up(world, chat):
    instance, _ = world.plain_node()
    answers = threading.Event()

    def hang():
        while not answers.wait(0.05):
            world.skip(0.1)

    chat.before_answering = hang
    world.warn(instance)
    answers.set()

    assert not world.failed
    assert world.queued()
    assert any("notifications are slow" in line["error"] for line in world.logged("side effect failed"))


def test_a_subscriber_can_filter_by_the_attributes(world):
    name, sns = builders.unique("filtered"), world.stack.client("sns")
    world.stack.client("sqs").create_queue(QueueName=name)
    wanted = {"cluster": ["far"], "reason": ["spot"], "result": ["drained"], "problem": ["false"]}
    sns.subscribe(
        TopicArn=ARN("sns", "drains"),
        Protocol="sqs",
        Endpoint=ARN("sqs", name),
        Attributes={"FilterPolicy": json.dumps(wanted)},
    )

    world.warn(world.plain_node()[0])
    world.wait(60)

    [message] = world.aws.sqs.get_queue(name).peek()
    assert json.loads(message.body)["Subject"] == "nodetender: Disruption Finished"


def test_a_hook_for_an_uncovered_node_is_a_problem(world, chat):
    world.configure(notifications={"webhook_secret": SECRET, "only": "problems"})
    instance = world.instance()
    world.cluster.create(builders.node(instance) | {"spec": {}})

    world.scale_in(instance)
    world.wait(10)

    [post] = chat.posts
    assert f"ends {instance.id} undrained" in post["text"]
