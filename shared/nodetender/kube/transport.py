"""One request to one cluster: time-outs, credentials, and turning bad answers into our failures."""

import ssl
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from kubernetes.client import ApiClient, ApiException, Configuration
from urllib3 import exceptions

from nodetender import __version__
from nodetender.clock import Clock, utc_now
from nodetender.errors import Denied, Failure, Refused
from nodetender.kube.connection import Connection
from nodetender.kube.reply import Reply

__all__ = ["JSON", "Reply", "Transport"]

CONNECT_SECONDS = 2
READ_SECONDS = 5
WRITE_SECONDS = 14  # outlasts an admission webhook that hangs for the usual ten, on a slow server
PATIENCE_SECONDS = 5  # that one call waits, in all, for a server that sheds load
SKIP = timedelta(seconds=30)  # a cluster that hangs is skipped for this long, unless it answers a probe
PROBE_EVERY = timedelta(seconds=4)
PROBE_SECONDS = 1
CONNECTIONS = 64  # that are kept open. A call beyond them opens its own.

JSON = "application/json"


class Transport:
    def __init__(self, name: str, connect: Callable[[], Connection], now: Clock = utc_now) -> None:
        self.name = name
        self._connect, self._now = connect, now
        self._lock = threading.Lock()
        self._current: _Session | None = None
        self._answers = 0
        self._skip: _Skip | None = None

    @property
    def vpc_id(self) -> str | None:
        """Known once the cluster has been called."""
        return self._current.connection.vpc_id if self._current else None

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        headers: Mapping[str, str] | None = None,
        read_seconds: float | None = None,
    ) -> Reply:
        """Raises for what can happen to any call. What else a status means is the caller's to say."""
        target = f"{path}?{urlencode(query)}" if query else path
        sent = {
            "Accept": accept,
            "Accept-Encoding": "gzip",  # large lists only; a sweep reads every Node each minute
            "Content-Type": content_type,
            "User-Agent": f"nodetender/{__version__}",
            **(headers or {}),
        }
        read_seconds = read_seconds or (READ_SECONDS if method == "GET" else WRITE_SECONDS)
        # Not urllib3's Retry, which goes by status and headers. Only the body tells load shedding from a
        # PDB or a webhook. To repeat a write is safe, because each carries a precondition.
        may_reconnect, waited_seconds = True, 0
        while True:
            try:
                reply = self._attempt(method, target, sent, body, read_seconds)
            except _WorthReconnecting as broken:
                if not may_reconnect:
                    raise broken.failure from broken.__cause__
                may_reconnect = False
                continue
            if not (seconds := reply.asks_to_wait_seconds):
                return reply
            waited_seconds += seconds
            if waited_seconds > PATIENCE_SECONDS:
                cause = f"{self.name}: the API server asks us to wait: {reply.message}"
                raise Failure(cause, retry_after_seconds=min(seconds, SKIP.seconds))
            time.sleep(seconds)

    def close_idle_connections(self) -> None:
        if session := self._current:
            session.close_idle_connections()

    def unexpected(self, doing: str, reply: Reply) -> Failure:
        kind = Denied if reply.is_denial or reply.status in (400, 403, 422) else Failure
        return kind(f"{self.name}: could not {doing}: HTTP {reply.status}: {reply.message}")

    def _attempt(
        self, method: str, target: str, headers: dict[str, str], body: Any, read_seconds: float
    ) -> Reply:
        began, answers_before = self._now(), self._answers
        is_probe = self._pass_the_skip(method)
        timeouts = (PROBE_SECONDS, PROBE_SECONDS) if is_probe else (CONNECT_SECONDS, read_seconds)
        session = self._connected()
        where = f"{self.name}: {session.connection.host}"
        try:
            reply = session.send(method, target, headers, body, timeouts)
        except (ApiException, exceptions.NameResolutionError) as error:
            # EKS rotates CAs, and a recreated cluster has a new address.
            self._forget(session)
            cause = " ".join(str(getattr(error, "reason", error)).split())
            raise _WorthReconnecting(Failure(f"{where} cannot be reached or trusted: {cause}")) from error
        except exceptions.NewConnectionError as error:
            raise Failure(f"{where} accepts no connection. Check the function's route to it.") from error
        except exceptions.TimeoutError as error:
            failure = Failure(f"{where} did not answer in time. Check the function's route to it.")
            # A write may only be waiting for an admission webhook, and one call may only have been slow.
            hangs = method == "GET" or isinstance(error, exceptions.ConnectTimeoutError)
            if hangs and self._answers == answers_before and not is_probe:
                self._skip = _Skip(str(failure), began + SKIP, next_probe=self._now() + PROBE_EVERY)
            raise failure from error
        except exceptions.HTTPError as error:
            raise _WorthReconnecting(Failure(f"{where} broke the connection")) from error
        self._answers, self._skip = self._answers + 1, None

        if reply.is_unauthenticated:
            self._forget(session)
            raise _WorthReconnecting(
                Refused(f"{where} does not accept our credentials. Run `nodetender doctor`.")
            )
        if reply.lacks_a_right:
            raise Refused(f"{self.name}: {reply.message}. Run `nodetender grant`.")
        return reply

    def _pass_the_skip(self, method: str) -> bool:
        """Raises while the cluster is skipped, except for a brief read now and then, which gives True.

        A pod's last call is 35 s before its deadline. A hang of a few seconds must not cost it all of them.
        """
        with self._lock:
            skip, now = self._skip, self._now()
            if not skip or now >= skip.until:
                return False
            if method != "GET" or now < skip.next_probe:
                raise Failure(skip.cause)
            skip.next_probe = now + PROBE_EVERY
            return True

    def _connected(self) -> "_Session":
        with self._lock:
            began = self._now()
            if not self._current:
                if self._skip and began < self._skip.until:  # it began while this call waited for the lock
                    raise Failure(self._skip.cause)
                try:
                    self._current = _Session(self._connect())
                except Failure as failure:
                    # EKS, STS or Secrets Manager hangs.
                    if (self._now() - began).total_seconds() > CONNECT_SECONDS:
                        self._skip = _Skip(str(failure), began + SKIP, next_probe=began + SKIP)
                    raise
            return self._current

    def _forget(self, failed: "_Session") -> None:
        with self._lock:
            if self._current is failed:
                self._current = None


@dataclass
class _Skip:
    cause: str
    until: datetime
    next_probe: datetime


class _Session:
    """The open connections to one address."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._clients = [self._client(tls) for tls in connection.tls]  # the one that last worked is first

    def send(
        self, method: str, target: str, headers: dict[str, str], body: Any, timeouts: tuple[float, float]
    ) -> Reply:
        if token := self.connection.token():
            headers = headers | {"Authorization": f"Bearer {token}"}
        url, untried = self.connection.host + target, list(self._clients)
        while True:
            client = untried.pop(0)
            try:
                response = client.call_api(method, url, headers, body, _request_timeout=timeouts)
            except ApiException:  # which here stands for a TLS error
                if not untried:
                    raise
            else:
                self._clients = [client, *(other for other in self._clients if other is not client)]
                return Reply(response.status, response.response.data, response.headers.get("Retry-After", ""))

    def close_idle_connections(self) -> None:
        for client in self._clients:
            client.rest_client.pool_manager.clear()

    def _client(self, tls: ssl.SSLContext) -> ApiClient:
        configuration = Configuration(host=self.connection.host, retries=False)
        configuration.connection_pool_maxsize = CONNECTIONS
        configuration.tls_server_name = self.connection.server_name
        client = ApiClient(configuration)
        client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
        return client


class _WorthReconnecting(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure
