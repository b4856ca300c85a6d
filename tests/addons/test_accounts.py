"""The API server's own verdict on what each addon's service accounts may do, against accounts.yaml."""

import itertools
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from channel import REPOSITORY, Bucket, ChannelTest, addons, kubectl, needs_shared, needs_upstream

import yaml

TABLE = yaml.safe_load(Path(__file__).with_name("accounts.yaml").read_text())
RBAC = "rbac.authorization.k8s.io/v1"
REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"


def requests(line):
    verbs, resources, *place = line.split()
    for verb, resource in itertools.product(verbs.split(","), resources.split(",")):
        qualified, _, subresource = resource.partition("/")
        plural, _, group = qualified.partition(".")
        attributes = {"verb": verb, "resource": plural, "group": group, "subresource": subresource}
        yield attributes | dict(zip(("namespace", "name"), place, strict=False))


def accounts_of_pods(objects):
    return {
        f"{item['metadata']['namespace']}/{account}".removeprefix("kube-system/")
        for item in objects
        if item["kind"] in ("Deployment", "DaemonSet")
        and (account := item["spec"]["template"]["spec"].get("serviceAccountName"))
    }


def only(channel, *names):
    return {name: channel[name] for name in names}


class Accounts(ChannelTest):
    def may(self, account, attributes):
        namespace, _, name = account.rpartition("/")
        spec = {
            "user": f"system:serviceaccount:{namespace or 'kube-system'}:{name}",
            "groups": ["system:serviceaccounts", "system:authenticated"],
            "resourceAttributes": attributes,
        }
        return self.api.call("POST", REVIEWS, {"spec": spec})["status"]["allowed"]

    def objects(self, channel):
        """What the agent would apply."""
        with mock.patch.object(kubectl, "apply", side_effect=list):
            return [item for name, text in channel.items() for item in addons.install(Bucket({}), name, text, False)]

    def create(self, item, cleanup):
        """Only what bears on permissions is created, since the other tests have the API server accept the rest."""
        if item["kind"] == "Namespace" and not self.api.find(f"/api/v1/namespaces/{item['metadata']['name']}"):
            self.api.call("POST", "/api/v1/namespaces", item)
        elif item["apiVersion"] == RBAC:
            namespace = f"/namespaces/{item['metadata'].get('namespace', 'default')}"
            path = f"/apis/{RBAC}{'' if item['kind'].startswith('Cluster') else namespace}/{item['kind'].lower()}s"
            self.api.call("POST", path, item)
            cleanup.callback(self.api.call, "DELETE", f"{path}/{item['metadata']['name']}")

    def check(self, channel, *sections):
        table = {account: row for section in sections for account, row in TABLE[section].items()}
        objects = self.objects(channel)
        self.assertEqual(accounts_of_pods(objects) - table.keys(), set(), "accounts.yaml lacks these")
        wrong = [
            (account, rule, request)
            for account, row in table.items()
            for rule, lines in row.items()
            for line in lines
            for request in requests(line)
        ]
        with ExitStack() as cleanup:
            for item in sorted(objects, key=lambda item: item["kind"] != "Namespace"):
                self.create(item, cleanup)
            # The API server learns of a role a moment after it has stored it.
            for pause in (0.2, 1, 3):
                time.sleep(pause if wrong else 0)
                wrong = [
                    (who, rule, request) for who, rule, request in wrong if self.may(who, request) != (rule == "must")
                ]
        self.assertEqual(wrong, [])

    @needs_shared
    def test_on_aws(self):
        spec = yaml.safe_load((REPOSITORY / "tests/fixtures/production.yaml").read_text())["spec"]
        channel = self.channel(spec | {"networking": {"flannel": {}}, "kubeDNS": {"nodeLocalDNS": {"enabled": True}}})
        del channel["cert-manager"]
        self.check(channel, "cloud-controller", "aws")

    @needs_shared
    def test_the_tagging_controller_on_aws(self):
        channel = self.channel({"cloudControllerManager": {"controllers": ["*", "tagging"]}})
        self.check(only(channel, "cloud-controller"), "cloud-controller", "aws-tagging")

    @needs_shared
    def test_on_gce_with_calico(self):
        self.check(self.channel({"networking": {"calico": {}}}, cloud="gce"), "cloud-controller", "gce", "calico")

    @needs_upstream("cilium-1.18.12.tgz")
    @needs_upstream("aws/amazon-vpc-cni-k8s")
    @needs_upstream("kubernetes-sigs/kindnet")
    def test_the_other_pod_networks(self):
        for name in ("cilium", "amazonvpc", "kindnet"):
            with self.subTest(name):
                channel = self.channel({"networking": {name: {}}}, {"nodes": {"subnets": ["private-a"]}})
                self.check(only(channel, "pod-network"), name)

    @needs_upstream("kubernetes-csi/external-snapshotter")
    @needs_upstream("kubernetes/node-problem-detector")
    @needs_upstream("kubernetes-sigs/external-dns")
    @needs_upstream("aws/karpenter-provider-aws")
    def test_the_other_optional_addons(self):
        spec = {name: {"enabled": True} for name in ("snapshotController", "nodeProblemDetector", "karpenter")}
        spec |= {"externalDns": {"provider": "external-dns"}, "topology": {"dns": {"type": "Public"}}}
        names = ("snapshot-controller", "node-problem-detector", "external-dns", "karpenter")
        self.check(only(self.channel(spec), *names), "others")
