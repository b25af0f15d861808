"""A proxy before a real API server, which can delay, hold or shed calls on their way."""

import ssl
import threading
from contextlib import contextmanager

import urllib3

from nodetender_local.loopback import Reply
from tests.equipment.https import HttpsServer

_PASSED_ON = ("accept", "authorization", "content-type")
_PASSED_BACK = ("Content-Type", "Retry-After")


def shed(retry_after="1"):
    """As the API server's own overload filter answers."""
    headers = {"Content-Type": "text/plain"} | ({"Retry-After": retry_after} if retry_after else {})
    return Reply(429, b"Too many requests, please try again later.\n", headers)


class Proxy:
    """`trouble(request)` runs before each call. It may take its time, and may answer for the server."""

    def __init__(self, cluster, trouble=lambda request: None):
        self.trouble = trouble
        self.calls = []  # method and path
        self._closed = threading.Event()
        tls = ssl.create_default_context(cadata=cluster.ca)
        self._upstream = urllib3.connection_from_url(
            cluster.endpoint, ssl_context=tls, maxsize=128, retries=False, timeout=60
        )
        self._server = HttpsServer(self._answer, *cluster.authority.issue("proxy"))
        self.url = self._server.url

    def hang(self, seconds=None):
        """For `trouble` to call: the call is never passed on, and gets no answer until the proxy closes."""
        self._closed.wait(seconds)
        raise ConnectionAbortedError

    def close(self):
        self._closed.set()
        self._server.close()
        self._upstream.close()

    def _answer(self, request):
        self.calls.append((request.method, request.path))
        if reply := self.trouble(request):
            return reply
        headers = {name: value for name, value in request.headers.items() if name in _PASSED_ON}
        try:
            answer = self._upstream.urlopen(request.method, request.path, request.body or None, headers)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionAbortedError from error
        kept = {name: answer.headers[name] for name in _PASSED_BACK if name in answer.headers}
        return Reply(answer.status, answer.data, kept)


@contextmanager
def proxied(stack, name, trouble=lambda request: None):
    """EKS gives the proxy's address for this cluster, so that containers started from now on call it."""
    description = stack.aws.eks[name].description
    proxy = Proxy(stack.clusters[name], trouble)
    direct, description["endpoint"] = description["endpoint"], proxy.url
    try:
        yield proxy
    finally:
        description["endpoint"] = direct
        proxy.close()
