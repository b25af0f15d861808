"""A kubeconfig from Secrets Manager may hold a token or a certificate, and nothing that runs or reads."""

import json

import pytest

from nodetender.errors import Refused
from nodetender.kube.connection import from_kubeconfig

TOKEN = "very-secret"


def kubeconfig(cluster=(), user=()):
    return json.dumps(
        {
            "current-context": "edge",
            "contexts": [{"name": "edge", "context": {"cluster": "edge", "user": "us"}}],
            "clusters": [{"name": "edge", "cluster": {"server": "https://127.0.0.1:6443/", **dict(cluster)}}],
            "users": [{"name": "us", "user": {"token": TOKEN, **dict(user)}}],
        }
    )


def test_a_token_gives_a_connection_that_checks_the_server():
    connection = from_kubeconfig(kubeconfig(), "the secret")

    assert (connection.host, connection.token()) == ("https://127.0.0.1:6443", TOKEN)
    assert [tls.check_hostname for tls in connection.tls] == [True]
    assert TOKEN not in repr(connection)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (kubeconfig(user={"exec": {"command": "aws"}}), "uses exec"),
        (kubeconfig(user={"auth-provider": {"name": "oidc"}}), "uses auth-provider"),
        (kubeconfig(user={"tokenFile": "token"}), "uses tokenFile"),
        (kubeconfig(user={"client-certificate": "a.crt"}), "uses client-certificate"),
        (kubeconfig(user={"client-key": "a.key"}), "uses client-key"),
        (kubeconfig(cluster={"certificate-authority": "ca.crt"}), "uses certificate-authority"),
        (kubeconfig(cluster={"insecure-skip-tls-verify": True}), "uses insecure-skip-tls-verify"),
        (kubeconfig(cluster={"proxy-url": "http://127.0.0.1"}), "uses proxy-url"),
        (kubeconfig(cluster={"server": "http://127.0.0.1"}), "https"),
        (kubeconfig(cluster={"certificate-authority-data": "aGVsbG8="}), "cannot be read"),
        (kubeconfig(user={"token": ""}), "neither a token nor"),
        (f"token: [{TOKEN}", "is not a kubeconfig"),
        ("", "is not a kubeconfig"),
    ],
    ids=lambda value: value[-24:],
)
def test_anything_else_is_refused_without_quoting_the_credentials(text, cause):
    with pytest.raises(Refused, match=f"^the secret .*{cause}") as refusal:
        from_kubeconfig(text, "the secret")

    assert TOKEN not in str(refusal.value)
    assert refusal.value.__cause__ is None
