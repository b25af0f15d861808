"""One cluster: its API server and controllers, who may use it, and an admin's client for it."""

import json
import secrets
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from urllib3.exceptions import HTTPError

from nodetender_local.identities import OPERATOR, Identities
from nodetender_local.kube import authenticator, kubeconfig
from nodetender_local.kube.certificates import Authority
from nodetender_local.kube.client import ApiError, Client, Object, has_condition
from nodetender_local.kube.kubelet import Kubelet
from nodetender_local.loopback import HOST, Port, Reply, Request, Server
from nodetender_local.waiting import wait_for
from nodetender_local.workspace import Process, Workspace

# Not nodelifecycle: with no kubelet heartbeats it would mark every Node unreachable.
_CONTROLLERS = (
    "daemonset,deployment,disruption,endpointslice,garbagecollector,job,namespace,podgc,replicaset,"
    "statefulset,serviceaccount,serviceaccount-token,taint-eviction-controller,"
    "validatingadmissionpolicy-status-controller"
)


class Cluster(Client):
    def __init__(
        self,
        name: str,
        cluster_id: str,
        workspace: Workspace,
        programs: Mapping[str, Path],
        etcd: str,
        identities: Identities,
    ) -> None:
        self.name = name
        self.cluster_id = cluster_id  # what tokens must be signed for
        self.access: dict[str, list[str]] = {}  # a principal's ARN -> its groups
        self.flags: list[str] = []  # more for the API server's next start
        self.token_lifetime = authenticator.LIFETIME
        self.refusals: Counter[str] = Counter()  # of tokens, by cause
        self.authority = Authority(name)
        self.ca = self.authority.pem
        self.admin_token = secrets.token_hex(16)
        self._port = Port()
        self.endpoint = f"https://{self._port.address}"
        self.admin_context = kubeconfig.Context(name, self.endpoint, self.ca, self.admin_token)
        super().__init__(self.endpoint, self.ca, self.admin_token)

        self._workspace, self._programs, self._etcd, self._identities = workspace, programs, etcd, identities
        self._webhook = Server(self._review)
        self._serving = self.authority.issue("kube-apiserver")
        self.api_server: Process | None = None

    def start(self, definitions: Iterable[Object], *, controllers: bool) -> None:
        self.start_api_server()
        for created in [self.create(definition) for definition in definitions]:
            wait_for(partial(self._is_established, created), created["metadata"]["name"])
        if controllers:
            self._start_controllers()  # after the kinds, or the garbage collector finds them 30 s late

    def start_api_server(self) -> None:
        certificate, key = self._serving
        key_file = self._write("key.pem", key)
        tokens = self._write("tokens.csv", f"{self.admin_token},admin,admin,system:masters")
        webhook = self._write("webhook", kubeconfig.render(kubeconfig.Context("iam", self._webhook.url)))
        command: list[str | Path] = [
            self._programs["kube-apiserver"],
            f"--etcd-servers={self._etcd}",
            f"--etcd-prefix=/{self.name}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self._port.number}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={self._write('certificate.pem', certificate)}",
            f"--tls-private-key-file={key_file}",
            f"--client-ca-file={self._write('ca.pem', self.ca)}",
            f"--service-account-issuer={self.endpoint}",
            f"--service-account-key-file={key_file}",
            f"--service-account-signing-key-file={key_file}",
            "--authorization-mode=RBAC",
            f"--token-auth-file={tokens}",
            f"--authentication-token-webhook-config-file={webhook}",
            "--authentication-token-webhook-version=v1",
            "--authentication-token-webhook-cache-ttl=0",
            # Nothing here would lift a new Node's not-ready taint, and no pod runs to use an account.
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            *self.flags,
        ]
        self.api_server = self._workspace.run_server(f"{self.name}-apiserver", command, self._is_ready)

    def stop_api_server(self) -> None:
        """Connections are refused until `start_api_server`. The objects stay."""
        if self.api_server:
            self.api_server.kill()
            self.api_server.wait()
            self.api_server = None

    def close(self) -> None:
        self._webhook.close()
        self._port.close()

    def _start_controllers(self) -> None:
        admin = self._write("admin", kubeconfig.render(self.admin_context))
        scheduling = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(admin), "qps": 500, "burst": 500},
            "leaderElection": {"leaderElect": False},
            # A Node written by hand often states no capacity.
            "profiles": [{"plugins": {"filter": {"disabled": [{"name": "NodeResourcesFit"}]}}}],
        }
        flags = {
            "kube-scheduler": [f"--config={self._write('scheduler', json.dumps(scheduling))}"],
            "kube-controller-manager": [
                f"--kubeconfig={admin}",
                f"--controllers={_CONTROLLERS}",
                f"--service-account-private-key-file={self._write('key.pem', self._serving[1])}",
                f"--root-ca-file={self._write('ca.pem', self.ca)}",
                "--leader-elect=false",
                "--kube-api-qps=500",
                "--kube-api-burst=500",
            ],
        }
        ready = {
            "kube-scheduler": lambda: True,  # it catches up with pods that were created first
            "kube-controller-manager": lambda: bool(
                self.find("/api/v1/namespaces/default/serviceaccounts/default")
            ),
        }
        for program in flags:
            command: list[str | Path] = [self._programs[program], "--secure-port=0", *flags[program]]
            self._workspace.run_server(f"{self.name}-{program}", command, ready[program])
        Kubelet(self, self._workspace.closed).start()

    def _review(self, request: Request) -> Reply:
        review = json.loads(request.body)
        try:
            token = review["spec"]["token"]
            arn = authenticator.verify(token, self.cluster_id, self._identities, self.token_lifetime).arn
            groups = ["system:masters"] if arn == OPERATOR.arn else self.access.get(arn)
            if groups is None:
                raise authenticator.BadToken(f"{arn} has no access entry")
            review["status"] = {"authenticated": True, "user": {"username": arn, "groups": groups}}
        except authenticator.BadToken as error:
            self.refusals[str(error)] += 1
            review["status"] = {"authenticated": False, "error": str(error)}
        return Reply(200, json.dumps(review).encode(), {"Content-Type": "application/json"})

    def _is_ready(self) -> bool:
        try:
            self.get("/readyz")
            self.get("/api/v1/namespaces/default")  # the last of the namespaces that it makes by itself
        except (HTTPError, ApiError):
            return False
        return True

    def _is_established(self, definition: Object) -> bool:
        return has_condition(self.get(definition), "Established")

    def _write(self, name: str, content: str) -> Path:
        path = self._workspace.folder / f"{self.name}-{name}"
        if not path.exists():  # a running server reloads its files, and must not see half of one
            path.write_text(content)
        return path
