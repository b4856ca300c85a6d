"""What a new control-plane node does to a cluster of kops's, with the real kubeadm and Kubernetes's own controllers."""

import json
import time

from channel import kubectl
from kops_cluster import KopsCluster

# isort: split
import admission
import kops_controllers
import kops_kubeadm

PODS = "/api/v1/namespaces/kube-system/pods"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


class Instances:
    """As much of a cloud as the labelling reads. An instance's group is the middle of its name."""

    def __init__(self, claims):
        self.claims = claims

    def group_of(self, instance):
        return instance.split("-")[1]

    def get(self, _):
        masters = {"role": "ControlPlane", "labels": {CONTROL_PLANE: ""}}
        return json.dumps({"masters": masters, "nodes": {"role": "Node", "labels": {}}})

    def claim_of(self, instance):
        return self.claims.get(instance)


def node_of(pod):
    """No scheduler runs, so this is the node that the DaemonSet controller has made the pod for."""
    terms = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]


class WithControllers(KopsCluster):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        flags = ("--controllers=daemonset,deployment", "--secure-port=0", "--leader-elect=false")
        cls.kubernetes.start("kube-controller-manager", f"--kubeconfig={cls.kubernetes.kubeconfig}", *flags)

    def pods(self, selector, at_least=0):
        for _ in range(300):
            if len(found := self.api.call("GET", f"{PODS}?labelSelector={selector}")["items"]) >= at_least:
                return found
            time.sleep(0.1)
        raise AssertionError(f"only {len(found)} pods have {selector}")

    def install_dns_controller(self):
        """The recordings have no DNS, so this stands in for it, with its labels."""
        labels = {"k8s-addon": "dns-controller.addons.k8s.io"}
        pod = {"nodeSelector": {CONTROL_PLANE: ""}, "containers": [{"name": "c", "image": "dns-controller"}]}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
        metadata = {"name": "dns-controller", "namespace": "kube-system", "labels": labels}
        self.apply_as_kops(
            json.dumps({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
        )

    def test_kops_controllers_and_nodes_go_and_kube_proxy_stays_off_its_workers(self):
        self.install_kops_addons("kops-controller", "limit-range")
        self.install_dns_controller()
        self.add_node("i-masters-old", self.labels_of("control-plane"), "v1.34.0")
        self.add_node("i-nodes-old", self.labels_of("node"))
        for node in ("i-masters-old", "i-nodes-old"):
            spec = {"nodeName": node, "containers": [{"name": "c", "image": "c"}]}
            self.api.call("POST", PODS, {"metadata": {"name": f"on-{node}", "labels": {"own": ""}}, "spec": spec})
        self.pods("k8s-addon", at_least=2)

        self.boot_control_plane_node("i-masters-first")
        self.assertEqual([name for name in self.objects() if "kops-controller" in name or "dns-controller" in name], [])
        self.assertEqual(self.pods("k8s-addon"), [])
        self.assertEqual([pod["metadata"]["name"] for pod in self.pods("own")], ["on-i-nodes-old"])
        self.assertTrue(self.get("limitrange", "limits", "default"))

        cloud = Instances({"i-nodes-new": "a hash"})
        admission.label_nodes(cloud, self.api)
        self.pods("k8s-app=kube-proxy", at_least=1)
        # A worker of kops's registers late, with no labels, and another control-plane node applies kube-proxy again.
        self.add_node("i-nodes-late", {})
        self.boot_control_plane_node("i-masters-second")
        self.add_node("i-nodes-new", {})
        admission.label_nodes(cloud, self.api)
        kops_controllers.tend(self.api)
        ours = {"i-masters-first", "i-masters-second", "i-nodes-new"}
        self.assertEqual(set(map(node_of, self.pods("k8s-app=kube-proxy", at_least=3))), ours)
        self.assertEqual(self.kubernetes.nodes().keys(), ours | {"i-nodes-old", "i-nodes-late"})

    def test_coredns_keeps_what_users_have_set_unless_the_manifest_sets_it(self):
        self.install_kops_addons("coredns")
        old = self.get("deployment", "coredns")
        corefile = self.get("configmap", "coredns")["data"]["Corefile"] + "\ncorp:53 {\n    forward . 192.0.2.53\n}\n"
        self.api.call("PATCH", "/api/v1/namespaces/kube-system/configmaps/coredns", {"data": {"Corefile": corefile}})
        kubectl.kubectl("scale", "--namespace=kube-system", "deployment/coredns", "--replicas=5")

        kops_kubeadm.apply("coredns")
        new = self.get("deployment", "coredns")
        self.assertEqual((new["metadata"]["uid"], new["spec"]["replicas"]), (old["metadata"]["uid"], 5))
        self.assertEqual(self.get("configmap", "coredns")["data"], {"Corefile": corefile})
        self.assertEqual(self.get("service", "kube-dns")["spec"]["clusterIP"], "100.64.0.10")
        pod = new["spec"]["template"]["spec"]
        self.assertEqual(pod["containers"][0]["image"], "registry.k8s.io/coredns/coredns:v1.14.2")
        self.assertIn("/rootfs/etc/hosts", [mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]])
        self.assertEqual([entry["key"] for entry in pod["tolerations"]], ["CriticalAddonsOnly"])

        asked = {
            "containers": [{"name": "coredns", "image": "example.com/coredns:v1.11.0"}],
            "volumes": [{"name": "config-volume", "configMap": {"name": "coredns-prov"}}],
        }
        patch = self.folder / kops_kubeadm.COREDNS_PATCH
        patch.write_text(json.dumps({"spec": {"template": {"spec": asked}}}))
        self.addCleanup(patch.unlink)
        kops_kubeadm.apply("coredns")
        pod = self.pod_of("deployment", "coredns")
        self.assertEqual(pod["containers"][0]["image"], "example.com/coredns:v1.11.0")
        self.assertEqual([volume["configMap"]["name"] for volume in pod["volumes"]], ["coredns-prov"])
