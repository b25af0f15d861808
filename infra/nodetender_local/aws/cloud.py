"""One Region of one account, served from this process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

from botocore.config import Config
from botocore.session import Session
from moto.autoscaling.models import autoscaling_backends
from moto.core.base_backend import BackendDict
from moto.ec2.models import ec2_backends
from moto.events.models import events_backends
from moto.sqs.models import sqs_backends

from nodetender_local.aws import autoscaling, bus, ec2, gateway, sqs
from nodetender_local.aws.eks import EksCluster
from nodetender_local.aws.gateway import Call, Refusal
from nodetender_local.aws.limits import RateLimits
from nodetender_local.aws.logs import LogStream
from nodetender_local.errors import StartError
from nodetender_local.identities import ACCOUNT, OPERATOR, REGION, Identities, Identity
from nodetender_local.loopback import Server

# moto makes each Region's backend from these, also when one of its services calls another.
autoscaling_backends.backend = autoscaling.Backend
ec2_backends.backend = ec2.Backend
events_backends.backend = bus.Backend
sqs_backends.backend = sqs.Backend


class Cloud:
    """moto's state is global, so clouds that run in one process at once need different Regions."""

    _regions_in_use: ClassVar[set[str]] = set()

    def __init__(self, identities: Identities, region: str = REGION) -> None:
        if region in self._regions_in_use:
            raise StartError(f"this process already runs a stack in {region}: name another region")
        self._regions_in_use.add(region)
        self.identities = identities
        self.region = region
        self.ec2: ec2.Backend = self._backend(ec2_backends)
        self.autoscaling: autoscaling.Backend = self._backend(autoscaling_backends)
        self.bus: bus.Backend = self._backend(events_backends)
        self.sqs: sqs.Backend = self._backend(sqs_backends)
        self.eks: dict[str, EksCluster] = {}
        self.stacks: list[dict[str, Any]] = []  # as DescribeStacks gives them
        self.templates: dict[str, Any] = {}  # by stack name
        self.log_streams: list[LogStream] = []
        self.limits = RateLimits()
        # Each sees every call that IAM allows, and may count it, delay it, or raise a Refusal.
        self.interceptors: list[Callable[[Call], None]] = [self.limits]
        self.instances_lock = threading.RLock()

        self._session = Session()
        self._clients: dict[tuple[str, str, str], Any] = {}
        self._closed = threading.Event()
        self._server = Server(partial(gateway.answer, self))
        self.endpoint = self._server.url
        threading.Thread(target=self._expire_hooks, daemon=True).start()

    def client(self, service: str, identity: Identity = OPERATOR, region: str | None = None) -> Any:
        key = (service, identity.access_key, region or self.region)
        with self.instances_lock:  # a session is not thread-safe either
            if key not in self._clients:
                self._clients[key] = self._session.create_client(
                    service,
                    region_name=region or self.region,
                    endpoint_url=self.endpoint,
                    aws_access_key_id=identity.access_key,
                    aws_secret_access_key=identity.secret_key,
                    aws_session_token=identity.session_token,
                    config=Config(proxies={}, retries={"total_max_attempts": 1}),
                )
            return self._clients[key]

    def queue_url(self, name: str) -> str:
        return f"{self.endpoint}/{ACCOUNT}/{name}"

    @contextmanager
    def failing(self, action: str, code: str, status: int = 400) -> Iterator[None]:
        """Makes an action, such as `ec2:DescribeInstances`, fail for everyone but the operator."""

        def refuse(call: Call) -> None:
            if call.action == action and call.caller is not OPERATOR:
                raise Refusal(code, f"{action} was made to fail", status)

        self.interceptors.append(refuse)
        try:
            yield
        finally:
            self.interceptors.remove(refuse)

    def flush_logs(self) -> None:
        for stream in self.log_streams:
            stream.flush()

    def close(self) -> None:
        self._closed.set()
        self._server.close()
        self._regions_in_use.discard(self.region)
        for backends in BackendDict._instances:  # type: ignore[misc]
            # The settings can put queues and secrets in other Regions too.
            for region in backends[ACCOUNT].keys() - self._regions_in_use:
                del backends[ACCOUNT][region]

    def _backend(self, backends: BackendDict[Any]) -> Any:
        return backends[ACCOUNT][self.region]

    def _expire_hooks(self) -> None:
        while not self._closed.wait(0.5):
            with self.instances_lock:
                self.autoscaling.expire_actions()
