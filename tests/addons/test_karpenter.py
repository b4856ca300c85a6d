"""Karpenter's real chart, and prov's NodePools and EC2NodeClasses under the chart's own definitions."""

import json
import os
import subprocess
import sys

from channel import PROV, REPOSITORY, ChannelTest, kubectl, needs_upstream

ENABLED = {"karpenter": {"enabled": True}}
GROUPS = {
    "free": {"role": "Node", "manager": "Karpenter"},
    "fixed": {
        "role": "Node",
        "manager": "Karpenter",
        "machineType": "m5.large,m6i.large",
        "minSize": 2,
        "maxSize": 5,
        "tenancy": "dedicated",
        "maxInstanceLifetime": "48h",
        "nodeLabels": {"team": "a"},
        "taints": ["team=a:NoSchedule", "quiet:PreferNoSchedule"],
        "kubelet": {"maxPods": 50, "kubeReserved": {"cpu": "500m"}, "evictionHard": "memory.available<200Mi"},
        "rootVolumeEncryptionKey": "alias/disks",
        "volumes": [{"device": "/dev/xvdd", "size": 200, "type": "st1"}],
        "additionalUserData": [{"name": "hello.sh", "type": "text/x-shellscript", "content": "#!/bin/sh\necho hi\n"}],
        "rollingUpdate": {"maxUnavailable": "50%"},
    },
    "spot": {
        "role": "Node",
        "manager": "Karpenter",
        "maxSize": 20,
        "maxInstanceLifetime": "0",
        "rollingUpdate": {"drainAndTerminate": False},
        "mixedInstancesPolicy": {
            "onDemandAboveBase": 0,
            "instanceRequirements": {
                "cpu": {"min": "2", "max": "16"},
                "memory": {"min": "4Gi"},
                "excludedInstanceTypes": ["t2.*", "m5.metal"],
            },
        },
    },
}


@needs_upstream("aws/karpenter-provider-aws")
class Karpenter(ChannelTest):
    def applied_pools(self):
        """The pools' files name subnets and an image, so they are read from an emulator after a real apply."""
        command = [sys.executable, REPOSITORY / "scripts/emulator.py"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as emulator:

            def aws(service, method, **parameters):
                print(json.dumps([service, method, parameters]), file=emulator.stdin, flush=True)
                return json.loads(emulator.stdout.readline())

            endpoint = emulator.stdout.readline().split()[1]
            variables = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
            aws("route53", "create_hosted_zone", Name="example.com", CallerReference="test")
            update = [PROV, "update", "cluster", "-f", self.manifests(ENABLED, GROUPS), "--yes"]
            update.append(f"--state={self.folder / 'state'}")
            done = subprocess.run(update, env=os.environ | variables, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, 0, done.stderr)
            bucket = aws("s3", "list_buckets")["Buckets"][0]["Name"]
            keys = [item["Key"] for item in aws("s3", "list_objects_v2", Bucket=bucket)["Contents"]]
            return {
                key.rpartition("/")[2].removesuffix(".yaml"): aws("s3", "get_object", Bucket=bucket, Key=key)["Body"]
                for key in keys
                if "/channel/addons/nodepool." in key
            }

    def requirements(self, pool):
        listed = self.get("nodepool", pool)["spec"]["template"]["spec"]["requirements"]
        return {f"{item['key'].rpartition('/')[2]} {item['operator']}": item["values"] for item in listed}

    def test_the_chart_and_every_sort_of_pool_are_accepted_and_a_pool_is_pruned(self):
        pools = self.applied_pools()
        self.assertEqual(sorted(pools), ["nodepool.fixed", "nodepool.free", "nodepool.spot"])
        files = {"karpenter": self.channel(ENABLED, GROUPS)["karpenter"]} | pools
        self.assertEqual(self.reconcile(files), {})

        pod = self.pod_of("deployment", "karpenter")
        variables = {item["name"]: item.get("value") for item in pod["containers"][0]["env"]}
        self.assertTrue(pod["hostNetwork"])
        self.assertIn("node-role.kubernetes.io/control-plane", pod["nodeSelector"])
        self.assertIn("controller:1.13.0@sha256:", pod["containers"][0]["image"])
        self.assertIn("StaticCapacity=true", variables["FEATURE_GATES"])
        self.assertEqual(variables["CLUSTER_NAME"], "demo.example.com")
        self.assertEqual(pod["volumes"][0]["configMap"]["name"], "karpenter-aws-config")
        self.assertTrue(variables["AWS_CONFIG_FILE"].startswith(pod["containers"][0]["volumeMounts"][0]["mountPath"]))
        self.assertIn(":role/karpenter.demo", self.get("configmap", "karpenter-aws-config")["data"]["config"])
        account = "--as=system:serviceaccount:kube-system:karpenter"
        self.assertEqual(kubectl.kubectl("auth", "can-i", "create", "nodeclaims", account).strip(), "yes")

        self.assertEqual(
            self.requirements("free"), {"os In": ["linux"], "arch In": ["amd64"], "capacity-type In": ["on-demand"]}
        )
        self.assertNotIn("replicas", self.get("nodepool", "free")["spec"])
        self.assertEqual(self.get("ec2nodeclass", "free")["spec"]["kubelet"]["maxPods"], 110)

        fixed, node_class = self.get("nodepool", "fixed")["spec"], self.get("ec2nodeclass", "fixed")["spec"]
        self.assertEqual((fixed["replicas"], fixed["limits"]), (2, {"nodes": "5"}))
        self.assertEqual([taint["key"] for taint in fixed["template"]["spec"]["taints"]], ["team", "quiet"])
        self.assertEqual(self.requirements("fixed")["instance-type In"], ["m5.large", "m6i.large"])
        self.assertEqual(node_class["kubelet"]["maxPods"], 50)
        self.assertEqual([disk["ebs"]["volumeSize"] for disk in node_class["blockDeviceMappings"]], ["128Gi", "200Gi"])
        self.assertRegex(node_class["userData"], r"(?s)echo hi.*/opt/prov/fetch-bundle.*nodes/bundles/fixed/")

        spot = self.requirements("spot")
        self.assertEqual((spot["capacity-type In"], spot["instance-memory Gte"]), (["on-demand", "spot"], ["4096"]))
        self.assertEqual((spot["instance-family NotIn"], spot["instance-type NotIn"]), (["t2"], ["m5.metal"]))

        # This is the refusal that a preview warns of. It also shows that the definitions' rules are enforced.
        dynamic = files | {"nodepool.fixed": pools["nodepool.fixed"].replace("  replicas: 2\n", "")}
        self.assertIn("static", self.reconcile(dynamic)["nodepool.fixed"])

        del files["nodepool.spot"]
        self.assertEqual(self.reconcile(files), {})
        self.assertEqual((self.get("nodepool", "spot"), self.get("ec2nodeclass", "spot")), (None, None))

    def test_with_roles_for_service_accounts_it_has_a_token_and_no_way_to_instance_metadata(self):
        settings = {
            "image": "registry.example.com/karpenter:1",
            "featureGates": "NodeRepair=true",
            "memoryLimit": "2Gi",
        }
        spec = {
            "karpenter": {"enabled": True} | settings,
            "iam": {"useServiceAccountExternalPermissions": True},
            "serviceAccountIssuerDiscovery": {"discoveryStore": "s3://discovery/demo", "enableAWSOIDCProvider": True},
        }
        self.install(["karpenter"], spec)
        pod = self.pod_of("deployment", "karpenter")
        container = pod["containers"][0]
        variables = {item["name"]: item.get("value") for item in container["env"]}
        self.assertNotIn("hostNetwork", pod)
        self.assertEqual((container["image"], container["resources"]["limits"]), (settings["image"], {"memory": "2Gi"}))
        self.assertIn("role/karpenter.kube-system.sa.", variables["AWS_ROLE_ARN"])
        self.assertTrue(variables["AWS_WEB_IDENTITY_TOKEN_FILE"].startswith(container["volumeMounts"][0]["mountPath"]))
        self.assertRegex(variables["FEATURE_GATES"], "NodeRepair=true.*StaticCapacity=false")
