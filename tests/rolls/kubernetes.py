"""A real etcd, API server and controller manager on loopback, with no machines."""

import json
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / ".parts/conda/bin"
TOKEN = "test"
# This one has only the rights that a test gives its account.
CONTROLLER_TOKEN = "controller"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Kubernetes:
    def __init__(self, folder, cluster, *api_flags, services="10.96.0.0/24"):
        self.folder, self.cluster, self.processes = folder, cluster, []
        self.api_flags = [*api_flags, f"--service-cluster-ip-range={services}"]
        self.kubeconfig = folder / "kubeconfig"

    def start(self, program, *flags):
        with (self.folder / f"{program}.log").open("w") as log:
            self.processes.append(subprocess.Popen([PROGRAMS / program, *flags], stdout=log, stderr=log, env={}))

    def __enter__(self):
        folder, (etcd, peer, api) = self.folder, (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.server, key = f"https://{api}", folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        account = "system:serviceaccount:prov-system:prov-controller"
        (folder / "tokens").write_text(f"{TOKEN},admin,1,system:masters\n{CONTROLLER_TOKEN},{account},2\n")
        config = {
            "clusters": [{"name": "c", "cluster": {"server": self.server, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "u", "user": {"token": TOKEN}}],
            "contexts": [{"name": self.cluster, "context": {"cluster": "c", "user": "u"}}],
            "current-context": self.cluster,
        }
        self.kubeconfig.write_text(json.dumps(config))
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        self.opener = urllib.request.build_opener(*handlers)

        urls = [f"--{name}-client-urls=http://{etcd}" for name in ("listen", "advertise")]
        self.start("etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://{peer}", *urls)
        self.start(
            "kube-apiserver",
            f"--etcd-servers=http://{etcd}",
            f"--cert-dir={folder}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={api.split(':')[1]}",
            "--endpoint-reconciler-type=none",
            *self.api_flags,
            f"--token-auth-file={folder}/tokens",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--service-account-issuer=https://test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        try:
            self.wait_until_ready()
        except AssertionError:
            self.__exit__()
            raise
        controllers = "--controllers=disruption,replicaset,podgc"
        self.start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            controllers,
            "--secure-port=0",
            "--leader-elect=false",
        )
        return self

    def wait_until_ready(self):
        for _ in range(240):
            try:
                if self.call("GET", "/api/v1/namespaces/default"):
                    return
            except OSError:
                pass
            time.sleep(0.5)
        raise AssertionError((self.folder / "kube-apiserver.log").read_text()[-2000:])

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def call(self, method, path, body=None):
        """Gives None for what is not there, or has just been changed."""
        sort = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": sort}
        request = urllib.request.Request(self.server + path, body and json.dumps(body).encode(), headers, method=method)
        try:
            with self.opener.open(request, timeout=20) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            if error.code not in (404, 409):
                raise
            return None

    def nodes(self):
        return {node["metadata"]["name"]: node for node in self.call("GET", "/api/v1/nodes")["items"]}

    def pods(self):
        return self.call("GET", "/api/v1/namespaces/default/pods")["items"]
