"""Each pod network and main mode, from its real chart or manifest. The API server accepts them; no pod runs."""

import base64
import json

from channel import Bucket, ChannelTest, addons, kubectl, ledger, needs_shared, needs_upstream

NO_KUBE_PROXY = {"kubeProxy": {"enabled": False}}


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container.get("env", [])}


class PodNetworkTest(ChannelTest):
    def use(self, networking, spec=None, cloud="aws"):
        self.install(["pod-network"], {"networking": networking} | (spec or {}), cloud=cloud)

    def assert_holds(self, found, expected):
        self.assertEqual({key: found.get(key) for key in expected}, expected)

    def can(self, account, verb, resource):
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": f"system:serviceaccount:kube-system:{account}",
                "resourceAttributes": {"verb": verb, "resource": resource},
            },
        }
        return self.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@needs_upstream("cilium-1.18.12.tgz")
class Cilium(PodNetworkTest):
    def config(self):
        return self.get("configmap", "cilium-config")["data"]

    def test_it_replaces_kube_proxy_with_the_defaults_of_kops(self):
        self.use({"cilium": {"enableNodePort": True}}, NO_KUBE_PROXY)
        expected = {
            "ipam": "kubernetes",
            "routing-mode": "tunnel",
            "tunnel-protocol": "vxlan",
            "kube-proxy-replacement": "true",
            "kube-proxy-replacement-healthz-bind-address": "0.0.0.0:10256",
            "node-port-range": "30000,32767",
            "enable-ipv4-masquerade": "true",
            "enable-bpf-masquerade": "false",
            "enable-hubble": "false",
            "external-envoy-proxy": "false",
            "cni-exclusive": "true",
            "prometheus-serve-addr": None,
            "bpf-ct-global-tcp-max": None,
        }
        self.assert_holds(self.config(), expected)
        agent, operator = self.pod_of("daemonset", "cilium"), self.pod_of("deployment", "cilium-operator")
        for container in (agent["containers"][0], agent["initContainers"][0], operator["containers"][0]):
            self.assertRegex(variables(container)["KUBERNETES_SERVICE_HOST"], r"^api\.internal\.")
            self.assertEqual(variables(container)["KUBERNETES_SERVICE_PORT"], "443")
        self.assertRegex(agent["containers"][0]["image"], r"^quay\.io/cilium/cilium:v1\.18\.12@sha256:")
        self.assertEqual(agent["containers"][0]["resources"], {"requests": {"cpu": "25m", "memory": "128Mi"}})
        self.assertTrue(agent["hostNetwork"] and operator["hostNetwork"])
        self.assertIn("node-role.kubernetes.io/control-plane", operator["nodeSelector"])
        self.assertTrue(self.can("cilium", "watch", "pods"))
        self.assertFalse(self.can("cilium", "list", "secrets"))

    def test_eni_mode_tags_its_interfaces_and_passes_over_the_control_planes(self):
        roles = {
            "iam": {"useServiceAccountExternalPermissions": True},
            "serviceAccountIssuerDiscovery": {"discoveryStore": "s3://keys/demo", "enableAWSOIDCProvider": True},
        }
        self.use({"cilium": {"ipam": "eni"}}, roles)
        config = self.config()
        expected = {
            "ipam": "eni",
            "routing-mode": "native",
            "enable-endpoint-routes": "true",
            "enable-ipv4-masquerade": "true",
            "egress-masquerade-interfaces": "e+",
            "read-cni-conf": "/tmp/cni-configuration/cni-config",
            "write-cni-conf-when-ready": "/host/etc/cni/net.d/05-cilium.conflist",
        }
        self.assert_holds(config, expected)
        tags = json.loads(config["eni-tags"])
        self.assertEqual(tags[f"kubernetes.io/cluster/{tags['KubernetesCluster']}"], "owned")
        plugin = json.loads(self.get("configmap", "cilium-cni")["data"]["cni-config"])["plugins"][0]
        self.assertEqual(plugin["eni"], {"exclude-interface-tags": {"node.k8s.amazonaws.com/no_manage": "true"}})
        operator = self.pod_of("deployment", "cilium-operator")["containers"][0]
        self.assertIn("/operator-aws:", operator["image"])
        self.assertIn(":role/cilium-operator.kube-system.sa.", variables(operator)["AWS_ROLE_ARN"])
        self.assertIn("aws-token", [mount["name"] for mount in operator["volumeMounts"]])

    def test_each_pinned_series_takes_every_option(self):
        options = {
            "enableNodePort": True,
            "registry": "registry.example.com/copies",
            "tunnel": "geneve",
            "enableEncryption": True,
            "encryptionType": "wireguard",
            "nodeEncryption": True,
            "enablePrometheusMetrics": True,
            "metrics": ["+cilium_bpf_map_pressure"],
            "enableLocalRedirectPolicy": True,
            "enableUnreachableRoutes": True,
            "enableHostFirewall": True,
            "enablePolicy": "never",
            "bpfLBAlgorithm": "maglev",
            "bpfLBMaglevTableSize": "65521",
            "bpfCTGlobalTCPMax": 2097152,
            "clusterName": "east",
            "clusterID": 7,
            "agentPodAnnotations": {"example.com/scrape": "true"},
            "hubble": {"metrics": ["drop", "dns"]},
            "ingress": {"enforceHttps": False},
            "gatewayAPI": {},
            "extraConfig": {"monitor-aggregation": "low", "enable-bandwidth-manager": "true"},
        }
        expected = {
            "tunnel-protocol": "geneve",
            "enable-wireguard": "true",
            "encrypt-node": "true",
            "prometheus-serve-addr": ":9090",
            "metrics": "+cilium_bpf_map_pressure",
            "enable-local-redirect-policy": "true",
            "enable-unreachable-routes": "true",
            "enable-host-firewall": "true",
            "enable-policy": "never",
            "bpf-lb-algorithm": "maglev",
            "bpf-lb-maglev-table-size": "65521",
            "bpf-ct-global-tcp-max": "2097152",
            "cluster-name": "east",
            "cluster-id": "7",
            "hubble-metrics": "drop dns",
            "hubble-disable-tls": "false",
            "enforce-ingress-https": "false",
            "enable-gateway-api": "true",
            "monitor-aggregation": "low",
            "enable-bandwidth-manager": "true",
        }
        for version in ("v1.18.12", "v1.19.6", "v1.20.0"):
            with self.subTest(version):
                self.use({"cilium": options | {"version": version}}, NO_KUBE_PROXY)
                self.assert_holds(self.config(), expected)
                relay = self.pod_of("deployment", "hubble-relay")["containers"][0]
                self.assertEqual(relay["image"], f"registry.example.com/copies/cilium/hubble-relay:{version}")
                agent = self.get("daemonset", "cilium")["spec"]["template"]
                self.assertEqual(agent["metadata"]["annotations"]["example.com/scrape"], "true")
                self.assertEqual(self.get("service", "cilium-ingress")["spec"]["type"], "ClusterIP")
                # The cluster makes and renews Hubble's certificates. helm makes none.
                self.assertIsNotNone(self.get("cronjob", "hubble-generate-certs"))
                self.assertIn("hubble-generate-certs", kubectl.kubectl("get", "jobs", "--namespace=kube-system"))
                self.assertIsNone(self.get("secret", "hubble-server-certs"))

    def test_on_gce_it_routes_natively_and_keeps_pods_from_the_metadata_server(self):
        options = {"tunnel": "disabled", "enableNodePort": True, "ingress": {"defaultLoadBalancerMode": "shared"}}
        self.use({"cilium": options}, NO_KUBE_PROXY, cloud="gce")
        expected = {
            "routing-mode": "native",
            "ipv4-native-routing-cidr": "100.96.0.0/11",
            "enable-host-legacy-routing": "true",
        }
        self.assert_holds(self.config(), expected)
        self.assertEqual(self.get("service", "cilium-ingress")["spec"]["type"], "LoadBalancer")

    def test_ipsec_gets_its_key_from_the_bucket(self):
        """tests/integration/pod_networks.rs shows that an apply stores such a file at this address."""
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "cilium-ipsec-keys", "namespace": "kube-system"},
            "data": {"keys": base64.b64encode(b"1+ rfc4106(gcm(aes)) 00 128").decode()},
        }
        text = self.channel({"networking": {"cilium": {"enableEncryption": True}}})["pod-network"]
        bucket = Bucket({"pod-network": text})
        bucket.get_url = lambda url: json.dumps(secret).encode() if url.endswith("/masters/ipsec/generated") else b""
        addons.reconcile(bucket, self.api)
        self.assertFalse(ledger.read(self.api)["pod-network"].error)

        self.assert_holds(self.config(), {"enable-ipsec": "true", "ipsec-key-file": "/etc/ipsec/keys"})
        volumes = self.pod_of("daemonset", "cilium")["volumes"]
        self.assertIn("cilium-ipsec-keys", [volume.get("secret", {}).get("secretName") for volume in volumes])
        self.assertEqual(self.get("secret", "cilium-ipsec-keys")["data"], secret["data"])


@needs_shared
@needs_upstream("aws/amazon-vpc-cni-k8s")
@needs_upstream("kubernetes-sigs/kindnet")
@needs_upstream("projectcalico/calico")
class PlainManifests(PodNetworkTest):
    def test_the_vpc_cni_takes_variables_and_images(self):
        given = {"WARM_IP_TARGET": "10", "ANNOTATE_POD_IP": "true", "AWS_VPC_K8S_CNI_LOGLEVEL": "info"}
        env = [{"name": name, "value": value} for name, value in given.items()]
        env.append({"name": "ADDITIONAL_ENI_TAGS", "value": '{"team": "web"}'})
        self.use({"amazonvpc": {"env": env, "initImageName": "example.com/init:1"}})
        pod = self.pod_of("daemonset", "aws-node")
        containers = {container["name"]: container for container in pod["containers"]}
        found = variables(containers["aws-node"])
        self.assert_holds(found, given | {"ENABLE_IPv4": "true", "AWS_VPC_ENI_MTU": "9001"})
        tags = {"team": "web", f"kubernetes.io/cluster/{found['CLUSTER_NAME']}": "owned"}
        self.assert_holds(json.loads(found["ADDITIONAL_ENI_TAGS"]), tags)
        self.assertEqual(pod["initContainers"][0]["image"], "example.com/init:1")
        self.assertRegex(containers["aws-node"]["image"], r"\.amazonaws\.com/amazon-k8s-cni:v1\.23\.0$")
        self.assertTrue(self.can("aws-node", "patch", "pods"))

        self.use({"amazonvpc": {}})
        self.assertTrue(self.can("aws-node", "watch", "pods"))
        self.assertFalse(self.can("aws-node", "patch", "pods"))

    def test_kindnet_on_both_clouds(self):
        for cloud, caches, nodes in (("aws", False, {"subnets": ["private-a"]}), ("gce", True, {})):
            spec = {"networking": {"kindnet": {"dnsCaching": caches}}}
            self.install(["pod-network"], spec, {"nodes": nodes}, cloud)
            pod = self.pod_of("daemonset", "kindnet")
            flags = dict(flag.split("=") for flag in pod["containers"][0]["command"][1:])
            expected = {
                "--dns-caching": json.dumps(caches),
                "--network-policy": "true",
                "--fastpath-threshold": "0",
                "--no-masquerade-cidr": "100.96.0.0/11,100.64.0.0/13",
            }
            self.assert_holds(flags, expected)
            images = {container["image"] for container in pod["containers"] + pod["initContainers"]}
            self.assertEqual(images, {"registry.k8s.io/networking/kindnet:v1.0.1"})

    def test_calico_with_vxlan_wireguard_ebpf_and_typha(self):
        options = {
            "encapsulationMode": "vxlan",
            "crossSubnet": True,
            "mtu": 8912,
            "wireguardEnabled": True,
            "bpfEnabled": True,
            "allowIPForwarding": True,
            "prometheusMetricsEnabled": True,
            "typhaReplicas": 3,
            "typhaPrometheusMetricsEnabled": True,
            "registry": "registry.example.com",
            "cpuRequest": "100m",
        }
        self.use({"calico": options}, NO_KUBE_PROXY)
        node = self.pod_of("daemonset", "calico-node")["containers"][0]
        expected = {
            "CALICO_IPV4POOL_IPIP": "Never",
            "CALICO_IPV4POOL_VXLAN": "CrossSubnet",
            "FELIX_AWSSRCDSTCHECK": "Disable",
            "FELIX_WIREGUARDENABLED": "true",
            "FELIX_BPFENABLED": "true",
            "FELIX_PROMETHEUSMETRICSENABLED": "true",
        }
        self.assert_holds(variables(node), expected)
        self.assertEqual(node["readinessProbe"]["exec"]["command"], ["/bin/calico-node", "-felix-ready"])
        self.assertEqual(node["image"], "registry.example.com/calico/node:v3.32.1")
        self.assertEqual(node["resources"], {"requests": {"cpu": "100m"}})
        config = self.get("configmap", "calico-config")["data"]
        self.assert_holds(config, {"calico_backend": "vxlan", "veth_mtu": "8912", "typha_service_name": "calico-typha"})
        plugin = json.loads(config["cni_network_config"].replace("__CNI_MTU__", "0"))["plugins"][0]
        self.assertEqual(plugin["container_settings"], {"allow_ip_forwarding": True})
        endpoint = self.get("configmap", "kubernetes-services-endpoint")["data"]
        self.assertRegex(endpoint["KUBERNETES_SERVICE_HOST"], r"^api\.internal\.")
        typha = self.get("deployment", "calico-typha")["spec"]
        self.assertEqual(typha["replicas"], 3)
        ports = {port["containerPort"] for port in typha["template"]["spec"]["containers"][0]["ports"]}
        self.assertEqual(ports, {5473, 9093})

        self.use({"calico": {}})
        node = self.pod_of("daemonset", "calico-node")["containers"][0]
        self.assert_holds(variables(node), {"CALICO_IPV4POOL_IPIP": "Always", "FELIX_AWSSRCDSTCHECK": None})
        self.assertIsNone(self.get("deployment", "calico-typha"))
