"""One call to a real API server: how long it waits, whom it trusts, and what an answer is taken to mean."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from nodetender.aws import access
from nodetender.core.model.objects import Node
from nodetender.core.model.pods import Pod
from nodetender.errors import Denied, Failure
from nodetender.kube.api import Api
from nodetender.kube.connection import Connection, trusting
from nodetender_cli.read_ahead import ReadAheadApi
from nodetender_local.kube.certificates import Authority
from nodetender_local.loopback import HOST, Reply
from nodetender_local.waiting import wait_for
from tests.equipment.https import HttpsServer
from tests.equipment.proxy import Proxy, shed
from tests.equipment.webhooks import EVICTIONS, NODE_UPDATES, POD_DELETES, denial, webhook

CORDON = {"spec": {"unschedulable": True}}


@pytest.fixture
def proxy(red):
    with closing(Proxy(red)) as running:
        yield running


@pytest.fixture
def api(world, proxy):
    """The consumer's, by way of the proxy."""
    direct = access.connect(world.consumer.fleet.aws, world.settings.clusters[0])
    return Api("red", lambda: replace(direct, host=proxy.url), world.now)


def answering(*replies):
    left = list(replies)
    return lambda request: left.pop(0) if left else None


def test_a_write_outlasts_a_webhook_that_hangs_for_the_usual_ten_seconds(world, api):
    _, node = world.plain_node()

    with webhook(world.cluster, lambda _: time.sleep(11), NODE_UPDATES, fail_open=True):
        api.patch(Node.model_validate(node), CORDON)

    assert world.state_of(node) == {"cordoned"}


def test_a_write_that_hangs_does_not_shut_the_cluster_out(api, proxy):
    proxy.trouble = lambda request: request.method == "POST" and proxy.hang()

    with pytest.raises(Failure, match="did not answer in time"):
        api.request("POST", "/api/v1/namespaces/default/pods/web/eviction", {}, read_seconds=0.05)

    assert api.node_count() == 0


def test_a_cluster_that_hangs_is_skipped_only_until_it_answers_a_probe(world, api, proxy, monkeypatch):
    api.node_count()
    world.stop_clock()
    proxy.trouble = lambda request: proxy.hang()
    with pytest.raises(Failure, match="did not answer in time"):
        api.request("GET", "/version", read_seconds=0.05)
    proxy.trouble = lambda request: None

    with pytest.raises(Failure, match="did not answer in time"):
        api.node_count()
    world.skip(4)

    monkeypatch.setattr("nodetender.kube.transport.PROBE_SECONDS", 60)  # however slow this machine is
    assert [api.node_count(), api.node_count()] == [0, 0]


@pytest.mark.parametrize(
    "answer",
    [
        shed("1"),
        shed(None),
        Reply(429, json.dumps({"kind": "Status", "message": "storage is (re)initializing"}).encode()),
    ],
    ids=["overload filter", "no Retry-After", "Status"],
)
def test_a_call_that_is_shed_is_made_again_after_a_wait(world, api, proxy, answer):
    pod = world.pod(world.plain_node()[1])
    proxy.trouble, began = answering(answer), time.monotonic()

    assert api.evict(Pod.model_validate(pod)) is None

    assert time.monotonic() - began >= 1
    assert world.is_going(pod)


def test_a_long_wait_is_left_to_the_caller_and_shuts_off_no_other_call(api, proxy):
    proxy.trouble = answering(shed("8"))

    with pytest.raises(Failure, match="asks us to wait") as raised:
        api.node_count()

    assert raised.value.retry_after_seconds == 8
    assert api.node_count() == 0


def test_a_pdb_that_refuses_is_asked_once_and_named(world, api, proxy):
    pod = world.guarded_pod(world.plain_node()[1], "db")

    assert api.evict(Pod.model_validate(pod)) == "PodDisruptionBudget db"
    assert len(proxy.calls) == 1


def test_a_denial_is_that_calls_answer_whatever_its_status_and_wording(world, api, proxy):
    _, created = world.plain_node()
    node, pod = Node.model_validate(created), Pod.model_validate(world.pod(created))
    verdicts = [
        denial(429, "Too many requests", details={"retryAfterSeconds": 1}),
        denial(403, 'pods "web" is forbidden: User "you" cannot do that'),
        denial(403, "later", details={"causes": [{"reason": "NamespaceTerminating"}]}),
        *(denial(code) for code in (400, 401, 404, 409, 500)),
    ]

    with webhook(world.cluster, lambda _: verdicts[0], EVICTIONS, POD_DELETES, NODE_UPDATES):
        while verdicts:
            proxy.calls.clear()
            assert verdicts[0]["message"] in api.evict(pod)
            for write in (lambda: api.delete(pod), lambda: api.patch(node, CORDON)):
                with pytest.raises(Failure, match="denied the request") as raised:
                    write()
                assert (raised.type, raised.value.retry_after_seconds) == (Denied, 0)
            assert len(proxy.calls) == 3
            verdicts.pop(0)


def test_control_characters_in_an_answer_become_spaces(world, api, proxy):
    pod = Pod.model_validate(world.pod(world.plain_node()[1]))
    text = "a\x1b[2Jb\x00c\uffffd\ne\u202ef ☃"

    with webhook(world.cluster, lambda _: denial(message=text), EVICTIONS):
        assert api.evict(pod).endswith("a [2Jb c d e f ☃")
    proxy.trouble = answering(Reply(502, text.encode()))
    assert api.evict(pod) == "a [2Jb c d e f ☃"


def test_sixty_four_calls_run_side_by_side_and_keep_their_connections(api, proxy, monkeypatch):
    # The calls wait for each other, for as long as the machine takes to start them all.
    monkeypatch.setattr("nodetender.kube.transport.CONNECT_SECONDS", 60)
    together, connections = threading.Barrier(64), set()

    def gather(request):
        connections.add(threading.current_thread())  # the proxy has one for each
        together.wait(60)
        return Reply(200)

    proxy.trouble = gather
    with ThreadPoolExecutor(64) as threads:
        for _ in range(2):
            assert all(threads.map(lambda _: api.request("GET", "/", read_seconds=60).ok, range(64)))

    assert len(connections) == 64


def test_a_list_that_reads_ahead_gives_each_object_once_and_asks_for_each_page_once(world, proxy):
    names = sorted(world.plain_node()[1]["metadata"]["name"] for _ in range(5))
    direct = access.connect(world.consumer.fleet.aws, world.settings.clusters[0])
    nodes = ReadAheadApi("red", lambda: replace(direct, host=proxy.url), world.now).all(Node, Node, limit=2)
    asked = []
    proxy.trouble = lambda request: asked.append(request.path)

    first = next(nodes)
    wait_for(lambda: len(asked) == 2, "the second page")

    assert [node.name for node in (first, *nodes)] == names
    assert len(asked) == 3


def old_authority(name):
    """A CA with no key identifiers, as EKS once made them, and a server's certificate and key from it."""
    subject, now = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.now(UTC)
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))

    def sign(to, key, extension):
        valid = now - timedelta(days=1), now + timedelta(days=1)
        request = x509.CertificateBuilder(subject, to, key.public_key(), x509.random_serial_number(), *valid)
        signed = request.add_extension(extension, critical=False).sign(ca_key, hashes.SHA256())
        return signed.public_bytes(Encoding.PEM).decode()

    here = x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))])
    return sign(subject, ca_key, x509.BasicConstraints(ca=True, path_length=None)), (
        sign(x509.Name.from_rfc4514_string("CN=server"), key, here),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    )


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_cas_with_one_subject_either_is_trusted_in_either_order_and_a_third_is_not(order):
    (old_ca, by_old), new = old_authority("kubernetes"), Authority("kubernetes")
    bundle = trusting("".join([old_ca, new.pem][::order]))

    def call(serving):
        with closing(HttpsServer(lambda request: Reply(200), *serving)) as server:
            return Api("red", lambda: Connection(server.url, bundle, lambda: None)).request("GET", "/")

    assert call(by_old).ok
    assert call(new.issue("server")).ok
    with pytest.raises(Failure, match="CERTIFICATE_VERIFY_FAILED"):
        call(old_authority("kubernetes")[1])
