"""Where an API server is, how to trust it and how to be known to it."""

import base64
import ssl
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from nodetender.errors import Refused


@dataclass(frozen=True)
class Connection:
    host: str
    tls: tuple[ssl.SSLContext, ...]  # any one of them may vouch for the server
    token: Callable[[], str | None] = field(repr=False)
    server_name: str | None = None
    vpc_id: str | None = None


def trusting(ca_pem: str | None) -> tuple[ssl.SSLContext, ...]:
    """The whole bundle, and then each CA alone that shares its subject with another.

    While EKS rotates a CA the bundle holds two, and both can be `CN=kubernetes`. Without key identifiers
    to tell them apart, OpenSSL tries only the first.
    """
    whole = _context(ca_pem)
    subjects = [ca["subject"] for ca in whole.get_ca_certs()] if ca_pem else []
    cas = zip(subjects, whole.get_ca_certs(binary_form=True), strict=False)
    return whole, *(_context(ca) for subject, ca in cas if subjects.count(subject) > 1)


def _context(cas: str | bytes | None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=cas)
    # Old EKS CAs lack key identifiers. The chain and the host name are still checked.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls


_REFUSED_KEYS = {
    "exec": "a function cannot run a plugin",
    "auth-provider": "a function cannot run a plugin",
    "insecure-skip-tls-verify": "give certificate-authority-data instead",
    "certificate-authority": "it names a file; give certificate-authority-data instead",
    "client-certificate": "it names a file; give client-certificate-data instead",
    "client-key": "it names a file; give client-key-data instead",
    "tokenFile": "it names a file; give token instead",
    "proxy-url": "proxies are not supported",
}


def from_kubeconfig(text: str | bytes, source: str) -> Connection:
    """No error quotes the kubeconfig or is chained to one that might, because it holds credentials."""
    import yaml  # few clusters need it, and every cold start would pay

    try:
        config = yaml.safe_load(text)
        contexts = _by_name(config, "context")
        only = next(iter(contexts)) if len(contexts) == 1 else None
        context = contexts[config.get("current-context") or only]
        cluster, user = (
            _by_name(config, "cluster")[context["cluster"]],
            _by_name(config, "user")[context["user"]],
        )
        for key, advice in _REFUSED_KEYS.items():
            if cluster.get(key) or user.get(key):
                raise Refused(f"{source} uses {key}, which is refused: {advice}")
        if not cluster["server"].startswith("https://"):
            raise Refused(f"{source} must name an https server")
        tls = trusting(base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None)
        token = user.get("token", "").strip()
        if user.get("client-certificate-data"):
            _load_client_certificate(tls, user)
        elif not (token and token.isascii() and token.isprintable()):
            raise Refused(f"{source} has neither a token nor a client certificate")
        return Connection(cluster["server"].rstrip("/"), tls, lambda: token, cluster.get("tls-server-name"))
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, RecursionError):
        raise Refused(f"{source} is not a kubeconfig with a current context, a cluster and a user") from None
    except (ValueError, ssl.SSLError):
        raise Refused(f"{source} holds a certificate or key that cannot be read") from None


def _by_name(config: Any, kind: str) -> dict[Any, Any]:
    return {item["name"]: item[kind] for item in config[f"{kind}s"]}


def _load_client_certificate(contexts: tuple[ssl.SSLContext, ...], user: dict[str, str]) -> None:
    # The ssl module reads keys from files only.
    with tempfile.NamedTemporaryFile() as file:
        file.write(
            b"\n".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        )
        file.flush()
        for tls in contexts:
            tls.load_cert_chain(file.name, password="")
