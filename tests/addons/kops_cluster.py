"""An API server that holds what a recorded kops cluster has in Kubernetes, and the agent's steps on top of it."""

import gzip
import json
import os
import unittest
from typing import ClassVar
from unittest import mock

from channel import HELM_ARCHIVE, REPOSITORY, ChannelTest, helm_archive, kubectl, sha256

# isort: split
import certificates
import cluster_settings
import kops_controllers
import kops_kubeadm

import yaml

RECORDINGS = REPOSITORY.parent / "shared/kops"
all_cases = unittest.skipUnless("PROV_TEST_ALL_CASES" in os.environ, "scripts/test-all-cases runs it")
KINDS = (
    "daemonsets,deployments,poddisruptionbudgets,services,configmaps,serviceaccounts,limitranges,clusterroles,"
    "clusterrolebindings,roles,rolebindings,storageclasses,csidrivers,customresourcedefinitions"
)


def name_of(item):
    return "/".join(filter(None, (item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"])))


class KopsCluster(ChannelTest):
    settings: ClassVar = {"kops": {}, "objects": [], "kubeadmAddons": ["coredns", "kube-proxy"]}
    recording = "private"

    @classmethod
    def setUpClass(cls):
        if not RECORDINGS.exists():
            raise unittest.SkipTest("this test reads ../shared, which is absent")
        super().setUpClass()
        recording = json.loads(gzip.decompress((RECORDINGS / f"{cls.recording}.json.gz").read_bytes()))
        cls.name = recording["cluster"]
        cls.store = {key.removeprefix(f"{cls.name}/"): text for key, text in recording["objects"].items()}
        for module in (cluster_settings, kops_kubeadm):
            cls.enterClassContext(mock.patch.object(module, "SETTINGS", cls.folder))
        cls.enterClassContext(mock.patch.object(certificates, "KUBEADM", cls.folder / "kubeadm.yaml"))
        cls.write_kubeadm_settings()

    @classmethod
    def write_kubeadm_settings(cls):
        spec = yaml.safe_load(cls.store["cluster-completed.spec"])["spec"]
        (cls.folder / "patches").mkdir()
        node = {
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.1", "bindPort": 443},
            "nodeRegistration": {"name": "i-new", "criSocket": f"unix://{cls.folder}/none.sock"},
            "patches": {"directory": str(cls.folder / "patches")},
        }
        cluster = {
            "kind": "ClusterConfiguration",
            "kubernetesVersion": f"v{spec['kubernetesVersion']}",
            "controlPlaneEndpoint": f"api.internal.{cls.name}:443",
            "certificatesDir": str(cls.folder / "pki"),
            "networking": {"podSubnet": spec["podCIDR"], "serviceSubnet": spec["serviceClusterIPRange"]},
        }
        documents = [{"apiVersion": "kubeadm.k8s.io/v1beta4"} | document for document in (node, cluster)]
        (cls.folder / "kubeadm.yaml").write_text(yaml.safe_dump_all(documents))

    def apply_as_kops(self, text):
        """kops's `channels` forces a server-side apply under its own name."""
        flags = ("--server-side", "--force-conflicts", "--field-manager=kops", "--validate=false")
        kubectl.kubectl("apply", *flags, "-f=-", feed=text)

    def install_kops_addons(self, *names):
        """Those whose names start with one of these, or all."""
        entries = yaml.safe_load(self.store["addons/bootstrap-channel.yaml"])["spec"]["addons"]
        texts = [
            self.store[f"addons/{entry['manifest']}"] for entry in entries if entry["name"].startswith(names or "")
        ]
        self.apply_as_kops("\n---\n".join(texts))

    def add_node(self, name, labels, version="v1.34.3"):
        metadata = {"name": name, "labels": {"kubernetes.io/os": "linux"} | labels}
        self.api.call(
            "POST", "/api/v1/nodes", {"metadata": metadata, "status": {"nodeInfo": {"kubeletVersion": version}}}
        )

    def labels_of(self, role):
        """Those that kops gives a node of the first group that has this role."""
        key = min(key for key in self.store if key.startswith(f"igconfig/{role}/"))
        return yaml.safe_load(self.store[key])["KubeletConfig"]["nodeLabels"]

    def manifests(self, spec, groups=None, cloud="aws"):
        """The recording's own, with `spec` over the cluster's."""
        cluster = yaml.safe_load(self.store["config"])
        del cluster["spec"]["configBase"]
        cluster["spec"] |= spec | {"assets": {"fileRepository": self.mirror}}
        cluster["spec"]["prov"] = spec.get("prov", {}) | {"checksums": {HELM_ARCHIVE: sha256(helm_archive())}}
        others = [yaml.safe_load(text) for key, text in self.store.items() if key.startswith("instancegroup/")]
        file = self.folder / "cluster.yaml"
        file.write_text(yaml.safe_dump_all([cluster, *others]))
        return file

    def boot_control_plane_node(self, name):
        """As much of a boot as is done inside Kubernetes before the channel is applied."""
        self.add_node(name, {})
        kops_controllers.stop(self.api)
        real = certificates.kubeadm
        # That phase is the same for every cluster, and needs the files of a real node.
        with mock.patch.object(certificates, "kubeadm", lambda *phase: real(*phase) if phase[0] == "addon" else ""):
            cluster_settings.apply(self.settings, self.api, name)

    def objects(self):
        found = kubectl.objects_in(kubectl.kubectl("get", KINDS, "--all-namespaces", "-o=json"))
        return {name_of(item): item for item in found}
