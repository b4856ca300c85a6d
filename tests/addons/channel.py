"""The agent's channel, with the real helm and kubectl, against a real API server. No machine boots and no pod runs."""

import hashlib
import http.server
import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path
from typing import ClassVar
from unittest import mock

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path += [str(REPOSITORY / "models/common/files/agent"), str(REPOSITORY / "tests/rolls"), str(REPOSITORY / "tests")]

import addons
import charts
import kubectl
import ledger
import machine
from helm import HELM, HELM_ARCHIVE, helm_archive
from https import Client
from kubernetes import PROGRAMS, TOKEN, Kubernetes

PROV = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")).resolve() / "debug/prov"
# Each holds the projects' own files under their paths on their publishers' hosts.
SHARED = REPOSITORY.parent / "shared/upstream"
UPSTREAM = REPOSITORY.parent / "upstream"

needs_shared = unittest.skipUnless(SHARED.exists(), "this test reads ../shared, which is absent")


def needs_upstream(path):
    return unittest.skipUnless((UPSTREAM / path).exists(), f"this test reads ../upstream, which lacks {path}")


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.lstrip("/")
        on_disk = [folder / path for folder in (SHARED, UPSTREAM) if (folder / path).is_file()]
        content = self.server.files.get(path) or (on_disk[0].read_bytes() if on_disk else None)
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Length", len(content or b""))
        self.send_header("Content-Type", self.server.types.get(path, "application/octet-stream"))
        self.send_header("Docker-Content-Digest", f"sha256:{sha256(content or b'')}")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content or b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Bucket:
    """As much of a cloud as the channel reads."""

    scheme = "s3://"

    def __init__(self, files):
        self.files = {f"{addons.CHANNEL}{name}.yaml": text.encode() for name, text in files.items()}

    def keys(self, prefix):
        return sorted(key for key in self.files if key.startswith(prefix))

    def get(self, key):
        return self.files[key]


class ChannelTest(unittest.TestCase):
    """The tests of one class share an API server."""

    # As much of a control-plane node's settings as the channel reads.
    settings: ClassVar = {}

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.kubernetes = cls.enterClassContext(
            Kubernetes(cls.folder, "addons", "--allow-privileged", services="100.64.0.0/13")
        )
        cls.api = Client(cls.kubernetes.server, cls.folder / "apiserver.crt", token=TOKEN)

        cls.server = cls.enterClassContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror))
        cls.server.files, cls.server.types = {HELM_ARCHIVE: helm_archive()}, {}
        threading.Thread(target=cls.server.serve_forever, daemon=True).start()
        cls.addClassCleanup(cls.server.shutdown)
        cls.mirror = f"http://127.0.0.1:{cls.server.server_port}"

        variables = {"PATH": f"{HELM.parent}:{PROGRAMS}:/usr/bin:/bin", "HOME": str(cls.folder)}
        cls.enterClassContext(mock.patch.dict(os.environ, variables | {"AWS_EC2_METADATA_DISABLED": "true"}, True))
        cls.enterClassContext(mock.patch.object(kubectl, "KUBECONFIG", cls.kubernetes.kubeconfig))
        cls.enterClassContext(mock.patch.object(charts, "CACHE", cls.folder / "charts"))
        cls.enterClassContext(mock.patch.object(machine, "SETTINGS", cls.folder))
        (cls.folder / "machine.json").write_text(json.dumps(cls.settings))

    def manifests(self, spec, groups=None, cloud="aws"):
        """The example cluster with `spec` over it, and with `groups` over its groups or beside them."""
        example = REPOSITORY / ("examples/cluster.yaml" if cloud == "aws" else "examples/gce.yaml")
        cluster, *others = yaml.safe_load_all(example.read_text().replace(".k8s.local", ".example.com"))
        cluster["spec"].setdefault("topology", {"dns": {"type": "None"}})
        cluster["spec"] |= spec | {"assets": {"fileRepository": self.mirror}}
        cluster["spec"]["prov"] = spec.get("prov", {}) | {"checksums": {HELM_ARCHIVE: sha256(helm_archive())}}
        by_name = {other["metadata"]["name"]: other for other in others}
        for name, group in (groups or {}).items():
            new = {"apiVersion": cluster["apiVersion"], "kind": "InstanceGroup", "metadata": {"name": name}, "spec": {}}
            by_name.setdefault(name, new)["spec"].update(group)
        file = self.folder / "cluster.yaml"
        file.write_text(yaml.safe_dump_all([cluster, *by_name.values()]))
        return file

    def channel(self, spec, groups=None, cloud="aws"):
        """The addons that prov makes of `manifests`, as text by name."""
        command = [PROV, "toolbox", "dump-models", "-f", self.manifests(spec, groups, cloud)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        tasks = yaml.load(done.stdout, yaml.CSafeLoader)
        return {
            id.removeprefix("addon/"): task["spec"]["text"] for id, task in tasks.items() if id.startswith("addon/")
        }

    def reconcile(self, files):
        """One pass of the agent. Returns the errors, by addon."""
        addons.reconcile(Bucket(files), self.api)
        return {name: entry.error for name, entry in ledger.read(self.api).items() if entry.error}

    def install(self, names, spec, groups=None, cloud="aws"):
        """Makes these addons the whole channel, and fails unless the API server accepts them."""
        channel = self.channel(spec, groups, cloud)
        self.assertEqual(self.reconcile({name: channel[name] for name in names}), {})

    def get(self, kind, name, namespace="kube-system"):
        """None, if there is no such object."""
        found = kubectl.kubectl("get", "--ignore-not-found", f"--namespace={namespace}", "-o=json", kind, name)
        return json.loads(found) if found else None

    def pod_of(self, kind, name, namespace="kube-system"):
        return self.get(kind, name, namespace)["spec"]["template"]["spec"]
