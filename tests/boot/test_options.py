"""The optional features that reach the machines, against real kubeadm, containerd and API servers."""

import base64
import json
import unittest
import urllib.error
import urllib.request

from cluster import ALL_CASES, REPOSITORY, UPSTREAM, ClusterTest, manifest
from harness import network
from harness.metadata import WARM
from harness.web import serving
from werkzeug import Request, Response

import yaml

ISSUER = "https://discovery.s3.us-east-1.amazonaws.com/test"
ADDONS = {
    "cluster-autoscaler",
    "metrics-server",
    "cert-manager",
    "node-termination-handler",
    "load-balancer-controller",
    "pod-identity-webhook",
    "iam-authenticator",
    "iam-identity-mappings",
    "cloud-controller",
    "ebs-csi-driver",
}


def decoded(part):
    return base64.urlsafe_b64decode(part + "==")


@unittest.skipUnless(ALL_CASES, "scripts/test-all-cases runs these")
class Options(ClusterTest):
    def start(self):
        spec, groups = manifest(1)
        self.site.aws("s3").create_bucket(Bucket="discovery")
        more = yaml.safe_load((REPOSITORY / "tests/fixtures/production.yaml").read_text())
        # Debian's containerd is 1.7, which reads only the older names of the plugins.
        addition = {'plugins."io.containerd.grpc.v1.cri".max_concurrent_downloads': 7}
        groups["control-a"]["containerd"] = {"configAdditions": addition}
        self.apply(spec | more["spec"], groups)
        self.export()
        control = self.boot("control-a")
        self.wait_for_api()
        return control

    def test_tokens_fit_the_published_keys_and_containerd_takes_its_settings(self):
        control = self.start()
        token = self.eventually("a token is issued", lambda: self.kubectl("create", "token", "default").stdout.strip())
        claims = token.split(".")[1]
        self.assertEqual(json.loads(decoded(claims))["iss"], ISSUER)
        published = self.site.aws("s3").get_object(Bucket="discovery", Key="test/openid/v1/jwks")["Body"]
        self.assertEqual(json.load(published), json.loads(self.kubectl("get", "--raw", "/openid/v1/jwks").stdout))

        pod = control.run("cat /etc/kubernetes/manifests/kube-apiserver.yaml")
        self.assertIn(f"--service-account-issuer=https://api.internal.{self.name}", pod)
        self.assertIn("--authentication-token-webhook-config-file", pod)
        self.assertEqual(control.run("stat -c %u /srv/kubernetes/aws-iam-authenticator/key.pem").strip(), "10000")
        self.assertIn("mirror.example.com", control.run("cat /etc/containerd/certs.d/docker.io/hosts.toml"))
        self.assertRegex(control.run("containerd config dump"), r"(?s)level = .warn.*max_concurrent_downloads = 7")

    @unittest.skipUnless((UPSTREAM / "cert-manager").exists(), "this test reads ../upstream, which lacks cert-manager")
    def test_the_api_accepts_every_optional_addon(self):
        self.serve_upstream()
        self.start()

        self.eventually("all are applied", lambda: self.applied() >= ADDONS, seconds=400)
        # No pod can run here, so cert-manager's webhook would refuse the certificates for ever.
        self.kubectl("delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", "cert-manager-webhook")
        self.eventually("the certificates are asked for", lambda: "webhook-certificates" in self.applied())

        workloads = self.get("deployments,daemonsets", "--all-namespaces")["items"]
        pods = {item["metadata"]["name"]: item["spec"]["template"]["spec"] for item in workloads}
        for name in [
            "aws-cloud-controller-manager",
            "ebs-csi-controller",
            "cluster-autoscaler",
            "cert-manager",
            "aws-load-balancer-controller",
            "aws-node-termination-handler",
        ]:
            account, variables = pods[name]["serviceAccountName"], pods[name]["containers"][0]["env"]
            role = next(variable["value"] for variable in variables if variable["name"] == "AWS_ROLE_ARN")
            trust = self.site.aws("iam").get_role(RoleName=role.rpartition("/")[2])["Role"]["AssumeRolePolicyDocument"]
            self.assertIn(f':{account}"', json.dumps(trust), name)
            self.assertIn("aws-token", [volume["name"] for volume in pods[name]["volumes"]])
        self.assertIn("--default-issuer-name=acme", pods["cert-manager"]["containers"][0]["args"])
        self.assertRegex(pods["metrics-server"]["containers"][0]["image"], "^registry.k8s.io/")

        services = {item["metadata"]["name"] for item in self.get("services", "-n=kube-system")["items"]}
        for configuration in self.get("mutatingwebhookconfigurations,validatingwebhookconfigurations")["items"]:
            for hook in configuration["webhooks"]:
                service = hook["clientConfig"]["service"]
                self.assertTrue(service["name"] in services and service["namespace"] == "kube-system", service)
        self.kubectl("create", "service", "clusterip", "unhindered", "--tcp=80")
        self.kubectl("run", "unhindered", "--image=registry.k8s.io/pause:3.10")

    def test_a_warm_worker_behind_a_proxy_mounts_its_disk_and_joins_only_when_it_is_wanted(self):
        passed = []
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        @Request.application
        def proxy(request):
            url = f"http://{request.host}{request.environ['RAW_URI'].split(request.host)[-1]}"
            if not url.startswith(f"http://{network.SERVICES}:"):
                return Response(status=403)
            body = request.get_data()
            passed.append((request.remote_addr, request.path, body))
            onward = urllib.request.Request(url, body or None, dict(request.headers), method=request.method)
            try:
                answer = direct.open(onward)
            except urllib.error.HTTPError as error:
                answer = error
            with answer:
                return Response(answer.read(), answer.status, content_type=answer.headers["Content-Type"])

        host, port = self.enterContext(serving(network.SERVICES, 0, proxy)).removeprefix("http://").split(":")
        spec, groups = manifest(1)
        spec["egressProxy"] = {"httpProxy": {"host": host, "port": int(port)}}
        groups["nodes"] |= {"warmPool": {}, "volumeMounts": [{"device": "/dev/nvme1n1", "path": "/data"}]}
        self.apply(spec, groups)
        self.export()
        self.boot("control-a")
        self.wait_for_api()
        worker = self.boot("nodes")
        WARM.add(worker.id)

        def requests(part):
            return [body for source, path, body in passed if source == worker.address and part in f"{path}{body[:99]}"]

        self.eventually("it waits for its disk", lambda: "waiting for" in worker.run("journalctl -u prov-agent"))
        worker.plug_volume("vol-data", self.folder / "data", 1)
        self.eventually("it tells its pool that it is prepared", lambda: requests("CompleteLifecycleAction"))
        self.assertTrue(requests("/bundles/") and requests("/kubelet"))
        self.assertEqual(worker.run("findmnt -no FSTYPE /data").strip(), "ext4")
        self.assertNotIn(worker.id, self.kubectl("get", "nodes").stdout)

        worker.run("echo kept >/data/note; umount /data; /opt/prov/mount-volume /dev/nvme1n1 ext4 /data defaults")
        self.assertEqual(worker.run("cat /data/note"), "kept\n")
        WARM.remove(worker.id)
        self.wait_for_node(worker)
