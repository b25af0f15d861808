"""The operator's own kubeconfig. Unlike the functions', it may name files and run plugins."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from kubernetes import config
from kubernetes.client import Configuration

from nodetender.errors import Failure
from nodetender.kube.connection import Connection, trusting


def contexts() -> dict[str, str]:
    """The name of each context's cluster, by context."""
    try:
        return {one["name"]: _cluster_name(one["context"]["cluster"]) for one in _merged()["contexts"]}
    except _UNREADABLE:
        return {}


def current_context() -> str | None:
    try:
        current: str = _merged()["current-context"]
    except _UNREADABLE:
        return None
    return current if current in contexts() else None


def connect(context: str) -> Connection:
    loaded = Configuration()
    try:
        _library.load_kube_config(_files(), context, loaded, persist_config=False)
        tls = trusting(Path(loaded.ssl_ca_cert).read_text() if loaded.ssl_ca_cert else None)
        if loaded.cert_file:
            for one in tls:
                one.load_cert_chain(loaded.cert_file, loaded.key_file)
    except _UNREADABLE:
        # The cause may quote the file, which holds credentials.
        raise Failure(f"the kubeconfig has no usable context named {context}") from None
    if not loaded.verify_ssl:
        raise Failure(f"the context {context} skips TLS verification. Give it a certificate-authority.")

    def token() -> str:
        return (loaded.get_api_key_with_prefix("BearerToken") or "").removeprefix("Bearer ").strip()

    return Connection(loaded.host, tls, token, loaded.tls_server_name)


def _merged() -> Any:
    """The library's own list of contexts fails unless one of them is current."""
    return _library.kube_config.KubeConfigMerger(_files()).config


def _files() -> str:
    return os.environ.get("KUBECONFIG") or "~/.kube/config"


def _cluster_name(entry: str) -> str:
    """The AWS CLI calls a cluster by its ARN, and eksctl adds a domain to its name."""
    name = re.sub(r"^arn:.*:cluster/|\.[\w-]+\.eksctl\.io$", "", str(entry))
    return re.sub(r"[^\w.-]", "-", name, flags=re.ASCII).lstrip("_.-")[:100]


_library: Any = config  # this part of it has no types
_UNREADABLE = (
    config.ConfigException,
    yaml.YAMLError,
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
)
