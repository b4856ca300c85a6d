"""The API server accepts each built-in addon from its real manifest, with the settings that were asked for."""

from channel import REPOSITORY, ChannelTest, kubectl, needs_shared, needs_upstream

import yaml

ROLES = {
    "serviceAccountIssuerDiscovery": {"discoveryStore": "s3://discovery/test", "enableAWSOIDCProvider": True},
    "iam": {"useServiceAccountExternalPermissions": True},
}


class BuiltIn(ChannelTest):
    def may(self, account, verb, resource, **more):
        attributes = {"verb": verb, "resource": resource, "namespace": "kube-system"} | more
        spec = {"user": f"system:serviceaccount:kube-system:{account}", "resourceAttributes": attributes}
        return self.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"][
            "allowed"
        ]

    def storage_classes(self):
        """Whether each is the default, by name."""
        classes = self.api.call("GET", "/apis/storage.k8s.io/v1/storageclasses")["items"]
        return {item["metadata"]["name"]: "annotations" in item["metadata"] for item in classes}

    @needs_shared
    def test_the_addons_of_a_plain_cluster_on_each_cloud(self):
        self.assertEqual(self.reconcile(self.channel({})), {})
        others = dict.fromkeys(["default", "gp2", "kops-csi-1-21", "kops-ssd-1-17"], False)
        self.assertEqual(self.storage_classes(), others | {"gp3": True})
        self.assertTrue(self.get("deployment", "aws-node-termination-handler"))
        self.assertEqual(self.get("pdb", "kube-dns")["spec"]["maxUnavailable"], "33%")
        scale = {"group": "apps", "subresource": "scale"}
        self.assertTrue(self.may("coredns-autoscaler", "update", "deployments", name="coredns", **scale))
        self.assertFalse(self.may("coredns-autoscaler", "update", "deployments", name="other", **scale))

        driver = {"cloudConfig": {"gcpPDCSIDriver": {"defaultStorageClassName": "balanced-csi"}}}
        self.assertEqual(self.reconcile(self.channel(driver, cloud="gce")), {})
        others = dict.fromkeys(["balanced", "balanced-storage", "ssd-csi", "standard", "standard-csi"], False)
        self.assertEqual(self.storage_classes(), others | {"balanced-csi": True})

    @needs_shared
    def test_the_metrics_server_verifies_kubelets_on_request(self):
        for insecure in (True, False):
            self.install(["metrics-server"], {"metricsServer": {"enabled": True, "insecure": insecure}})
            arguments = self.pod_of("deployment", "metrics-server")["containers"][0]["args"]
            self.assertEqual("--kubelet-insecure-tls" in arguments, insecure)
        verified = {"metricsServer": {"enabled": True, "insecure": False}, "certManager": {"enabled": True}}
        self.install(["metrics-server"], verified)
        self.assertNotIn("insecureSkipTLSVerify", self.get("apiservice", "v1beta1.metrics.k8s.io")["spec"])
        # A served API with no pod behind it would slow every later call down.
        self.install(["node-bootstrap"], {})

    @needs_shared
    def test_the_optional_addons_that_need_no_certificate(self):
        spec = yaml.safe_load((REPOSITORY / "tests/fixtures/production.yaml").read_text())["spec"]
        self.install(["cluster-autoscaler", "load-balancer-controller", "iam-authenticator"], spec)
        for name in ("cluster-autoscaler", "aws-load-balancer-controller"):
            variables = self.pod_of("deployment", name)["containers"][0]["env"]
            self.assertIn("AWS_ROLE_ARN", [variable["name"] for variable in variables])
        # The webhooks have no pod behind them, and would refuse the other tests' objects.
        self.install(["node-bootstrap"], {})

    @needs_upstream("cert-manager")
    def test_cert_manager_takes_the_metrics_servers_certificate(self):
        spec = {"metricsServer": {"enabled": True, "insecure": False}, "certManager": {"enabled": True}}
        self.install(["cert-manager"], spec)
        # No pod runs here, so cert-manager's webhook would refuse the certificate for ever.
        kubectl.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "cert-manager-webhook")
        self.install(["cert-manager", "metrics-server-certificate"], spec)
        self.assertEqual(self.get("certificate", "metrics-server")["spec"]["secretName"], "metrics-server-tls")

    def test_node_local_dns(self):
        cache = {"enabled": True, "localIP": "169.254.25.10", "additionalConfig": "corp:53 {\n}\n"}
        self.install(["node-local-dns"], {"kubeDNS": {"nodeLocalDNS": cache}})
        corefile = self.get("configmap", "node-local-dns")["data"]["Corefile"]
        self.assertEqual((corefile.count("bind 169.254.25.10"), corefile.count("force_tcp")), (4, 3))
        self.assertTrue(corefile.endswith("}\ncorp:53 {\n}\n"))
        self.assertIn("-localip=169.254.25.10", self.pod_of("daemonset", "node-local-dns")["containers"][0]["args"])

    @needs_upstream("kubernetes-csi/external-snapshotter")
    def test_the_snapshot_controller(self):
        self.install(["snapshot-controller"], {"snapshotController": {"enabled": True, "installDefaultClass": True}})
        self.assertEqual(self.get("volumesnapshotclass", "csi-hostpath-snapclass")["driver"], "ebs.csi.aws.com")
        self.assertTrue(
            self.may("snapshot-controller", "create", "volumesnapshotcontents", group="snapshot.storage.k8s.io")
        )

    @needs_upstream("kubernetes/node-problem-detector")
    def test_the_node_problem_detector(self):
        self.install(["node-problem-detector"], {"nodeProblemDetector": {"enabled": True, "memoryLimit": "200Mi"}})
        pod = self.pod_of("daemonset", "node-problem-detector")
        self.assertEqual(pod["containers"][0]["resources"]["limits"], {"memory": "200Mi"})
        self.assertEqual({volume["name"] for volume in pod["volumes"]}, {"log", "kmsg", "localtime", "machine-id"})
        self.assertTrue(self.may("node-problem-detector", "patch", "nodes", subresource="status"))

    @needs_upstream("kubernetes-sigs/external-dns")
    def test_external_dns(self):
        spec = {"externalDns": {"provider": "external-dns"}, "topology": {"dns": {"type": "Public"}}}
        self.install(["external-dns"], spec | ROLES | {"dnsZone": "example.com"})
        container = self.pod_of("deployment", "external-dns")["containers"][0]
        self.assertLessEqual(
            {"--provider=aws", "--source=ingress", "--domain-filter=example.com"}, set(container["args"])
        )
        self.assertIn("AWS_ROLE_ARN", [variable["name"] for variable in container["env"]])
        self.assertTrue(self.may("external-dns", "watch", "ingresses", group="networking.k8s.io"))
        self.install(["external-dns"], spec, cloud="gce")
        self.assertIn("--provider=google", self.pod_of("deployment", "external-dns")["containers"][0]["args"])

    @needs_upstream("NVIDIA")
    def test_gpus(self):
        spec = {"containerd": {"nvidiaGPU": {"enabled": True, "dcgmExporter": {"enabled": True}}}}
        self.install(["nvidia-device-plugin"], spec, {"nodes": {"machineType": "g5.xlarge"}})
        self.assertEqual(self.get("runtimeclass", "nvidia")["handler"], "nvidia")
        for name in ("nvidia-device-plugin-daemonset", "dcgm-exporter"):
            pod = self.pod_of("daemonset", name)
            self.assertEqual((pod["runtimeClassName"], pod["nodeSelector"]), ("nvidia", {"kops.k8s.io/gpu": "1"}))
