"""A loopback server that a cluster's own CA vouches for."""

import ssl
import sys
import tempfile

from nodetender_local.loopback import Server


class HttpsServer(Server):
    def __init__(self, answer, certificate, key):
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(certificate + key)
            file.flush()
            self._tls.load_cert_chain(file.name)
        super().__init__(answer)
        self.url = f"https://{self.address}"

    def get_request(self):
        # The handshake is left to the connection's own thread.
        connection, address = super().get_request()
        return self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False), address

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ssl.SSLError):  # a client that hangs up, or does not trust us
            super().handle_error(request, client_address)
