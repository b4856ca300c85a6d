"""prov's addons succeed kops's in place. The recordings give kops's; hard cases are small addons of the tests' own."""

import base64
import json
from unittest import mock

from channel import kubectl, ledger, needs_shared, needs_upstream
from kops_cluster import KopsCluster, all_cases, name_of

# isort: split
import kops_objects
from machine import Problem

import yaml

RBAC = "rbac.authorization.k8s.io"


def document(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "kube-system"}} | fields


def deployment(name, labels, containers, **more):
    template = {"metadata": {"labels": labels}, "spec": {"containers": containers}}
    spec = {"selector": {"matchLabels": labels}, "template": template} | more
    return document("apps/v1", "Deployment", name, spec=spec)


def binding(name, role):
    role_ref = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
    return document(f"{RBAC}/v1", "RoleBinding", name, roleRef=role_ref)


def as_addon(*objects):
    return "\n---\n".join(map(json.dumps, objects))


def built_in(addon, *objects):
    """kops labels each object of an addon that it ships."""
    labels = {"labels": {"addon.kops.k8s.io/name": addon}}
    return yaml.safe_dump_all(item | {"metadata": item["metadata"] | labels} for item in objects)


class Recorded:
    """The whole channel of a recording's own manifest, on top of all its addons."""

    def assert_as_if_new(self, item, live):
        """Nothing of kops's lingers: the object is what the API server would make of prov's alone."""
        renamed = item | {"metadata": item["metadata"] | {"name": "fresh"}}
        fresh = json.loads(kubectl.kubectl("create", "--dry-run=server", "-o=json", "-f=-", feed=json.dumps(renamed)))
        for found in (fresh, live):
            found["labels"] = found["metadata"].get("labels", {})
        parts = (fresh.keys() | live.keys()) - {"metadata", "status"}
        self.assertEqual({part: live.get(part) for part in parts}, {part: fresh.get(part) for part in parts})

    def test_every_addon_is_taken_over_in_place(self):
        self.maxDiff = None
        self.install_kops_addons()
        before = self.objects()
        channel = self.channel({})
        with mock.patch.object(kubectl, "apply", wraps=kubectl.apply) as apply:
            self.boot_control_plane_node("i-new")
            self.assertEqual(self.reconcile(channel), {})
        self.assertEqual(ledger.read(self.api).keys(), channel.keys())
        after = self.objects()

        for name in before.keys() & after.keys():
            self.assertEqual(after[name]["metadata"]["uid"], before[name]["metadata"]["uid"], name)
        workloads = {name for name in before if name.startswith(("DaemonSet/", "Deployment/"))}
        self.assertEqual(workloads - after.keys(), {"DaemonSet/kube-system/kops-controller"})
        added = {name for name in after.keys() - before.keys() if name.startswith(("DaemonSet/", "Deployment/"))}
        self.assertEqual(added, {"DaemonSet/kube-system/kube-proxy"})

        applied = {name_of(item): item for call in apply.call_args_list for item in call.args[0]}
        # A second Service cannot have the first one's address, and a definition's name is fixed by its content.
        compared = {name for name in applied.keys() & before.keys() if not name.startswith(("Service/", "Custom"))}
        self.assertLess(workloads & after.keys(), compared)
        for name in compared:
            with self.subTest(name):
                self.assert_as_if_new(applied[name], after[name])

        left = {name for name, item in after.items() if kops_objects.KOPS_ADDON in item["metadata"].get("labels", {})}
        kept = {"ConfigMap/kube-system/coredns", "LimitRange/default/limits"}
        self.assertEqual({name for name in left if not name.startswith("Custom")}, kept)
        self.check_pod_network(before, after)

        # A later change to every addon must meet kops's selectors again.
        self.assertEqual(self.reconcile({name: f"{text}\n# Changed.\n" for name, text in channel.items()}), {})


@all_cases
@needs_shared
class WithCalico(Recorded, KopsCluster):
    recording = "private"

    def check_pod_network(self, before, after):
        old, new = (objects["ConfigMap/kube-system/calico-config"]["data"] for objects in (before, after))
        for key in ("calico_backend", "veth_mtu", "typha_service_name"):
            self.assertEqual(new[key], old[key], key)


@all_cases
@needs_shared
@needs_upstream("cilium-1.18.12.tgz")
class WithCilium(Recorded, KopsCluster):
    recording = "default"

    def check_pod_network(self, before, after):
        old, new = (objects["ConfigMap/kube-system/cilium-config"]["data"] for objects in (before, after))
        self.assertLess({"ipam", "routing-mode", "tunnel-protocol", "kube-proxy-replacement"}, old.keys() & new.keys())
        self.assertEqual({key: (old[key], new[key]) for key in old.keys() & new.keys() if old[key] != new[key]}, {})

        def api_of(objects):
            agent = objects["DaemonSet/kube-system/cilium"]["spec"]["template"]["spec"]["containers"][0]
            return {entry["name"]: entry["value"] for entry in agent["env"] if "KUBERNETES_SERVICE" in entry["name"]}

        self.assertEqual(api_of(after), api_of(before))


class HardCases(KopsCluster):
    def test_what_an_apply_cannot_change_is_kept_or_made_anew_and_the_rest_is_pruned_only_then(self):
        containers = [{"name": "main", "image": "old", "args": ["--old"]}, {"name": "sidecar", "image": "old"}]
        balancer = {"type": "LoadBalancer", "ports": [{"port": 80}]}
        olds = [deployment(name, {"old": name}, containers) for name in ("same", "other")]
        olds += [document("v1", "Service", name, spec=balancer) for name in ("same", "other")]
        self.apply_as_kops(built_in("cluster-autoscaler.addons.k8s.io", *olds, binding("same", "view")))
        kubectl.kubectl("set", "env", "--namespace=kube-system", "deployment/same", "BY_HAND=1")
        uid = self.get("deployment", "same")["metadata"]["uid"]

        def successor(image):
            workload = deployment(
                "same", {"new": "x"}, [{"name": "main", "image": image}], strategy={"type": "Recreate"}
            )
            service = document("v1", "Service", "same", spec={"ports": [{"port": 80}]})
            return {"cluster-autoscaler": as_addon(workload, service, binding("same", "edit"))}

        # The node dies between handing the fields over and applying.
        with mock.patch.object(kubectl, "apply", side_effect=Problem("cut short")):
            self.assertEqual(self.reconcile(successor("new")), {"cluster-autoscaler": "cut short"})
        self.assertTrue(self.get("deployment", "other"))

        for image in ("new", "newer"):
            self.assertEqual(self.reconcile(successor(image)), {})
            live = self.get("deployment", "same")
            self.assertEqual(live["metadata"]["uid"], uid)
            self.assertEqual(live["spec"]["template"]["metadata"]["labels"], {"old": "same", "new": "x"})
            (container,) = live["spec"]["template"]["spec"]["containers"]
            self.assertEqual((container["image"], container.get("args")), (image, None))
            self.assertEqual(container["env"], [{"name": "BY_HAND", "value": "1"}])
        self.assertEqual(self.get("rolebinding", "same")["roleRef"]["name"], "edit")
        self.assertIsNone(self.get("deployment", "other"))
        for name in ("same", "other"):
            self.assertEqual(self.get("service", name)["spec"]["type"], "LoadBalancer")

    def test_the_default_storage_class_and_a_users_own_gp3_stay(self):
        self.install_kops_addons("storage-aws")
        channel = self.channel({})
        (gp3,) = (item for item in yaml.safe_load_all(channel["ebs-csi-driver"]) if item["kind"] == "StorageClass")

        def defaults_after(change):
            texts = {"ebs-csi-driver": as_addon(gp3), "storage-classes": channel["storage-classes"]}
            self.assertEqual(self.reconcile({name: f"{text}\n---\n# {change}" for name, text in texts.items()}), {})
            classes = self.api.call("GET", "/apis/storage.k8s.io/v1/storageclasses")["items"]
            marks = {item["metadata"]["name"]: kops_objects.annotations_of(item) for item in classes}
            self.assertIn("gp3", marks)
            return [name for name in marks if marks[name].get(kops_objects.IS_DEFAULT_CLASS) == "true"]

        self.assertEqual(defaults_after("The first apply."), ["kops-csi-1-21"])
        kubectl.kubectl("delete", "storageclass", "gp3")
        own = gp3 | {"metadata": {"name": "gp3"}, "parameters": {"type": "gp3", "iops": "6000"}}
        kubectl.kubectl("apply", "-f=-", feed=json.dumps(own))
        self.assertEqual(defaults_after("A later one."), ["kops-csi-1-21"])
        self.assertEqual(self.get("storageclass", "gp3")["parameters"], own["parameters"])

    @all_cases
    def test_the_ipsec_key_stays_until_prov_is_given_another(self):
        def secret(key):
            return document("v1", "Secret", "cilium-ipsec-keys", data={"keys": base64.b64encode(key).decode()})

        def key_after(key, change):
            self.assertEqual(self.reconcile({"pod-network": f"{as_addon(secret(key))}\n---\n# {change}"}), {})
            return base64.b64decode(self.get("secret", "cilium-ipsec-keys")["data"]["keys"])

        in_use = document("v1", "Secret", "cilium-ipsec-keys", stringData={"keys": "3+ in use"})
        self.apply_as_kops(built_in("networking.cilium.io", in_use))
        self.assertEqual(key_after(b"1+ stale", "The first apply."), b"3+ in use")
        self.assertEqual(key_after(b"1+ stale", "Another setting."), b"3+ in use")
        self.assertEqual(key_after(b"4+ rotated", "A rotation."), b"4+ rotated")
        self.assertEqual(key_after(b"1+ stale", "Back again."), b"1+ stale")

    @all_cases
    def test_calico_is_left_alone_while_a_policy_needs_the_old_release(self):
        text = self.store["addons/networking.projectcalico.org/k8s-1.25.yaml"]
        name = "adminnetworkpolicies.policy.networking.k8s.io"
        self.apply_as_kops(next(part for part in text.split("\n---\n") if f"  name: {name}\n" in part))
        kubectl.kubectl("wait", "--for=condition=Established", f"crd/{name}")
        spec = {"priority": 1, "subject": {"namespaces": {}}}
        policy = document("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", "deny", spec=spec)
        kubectl.kubectl("create", "-f=-", feed=json.dumps(policy))

        channel = {"pod-network": as_addon(document("v1", "ConfigMap", "new-calico"))}
        self.assertRegex(self.reconcile(channel)["pod-network"], "would not enforce adminnetworkpolicy.*/deny")
        self.assertIsNone(self.get("configmap", "new-calico"))
        kubectl.kubectl("delete", name, "deny")
        self.assertEqual(self.reconcile(channel), {})

    @all_cases
    def test_a_definition_that_is_not_there_yet_does_not_hide_kops_objects(self):
        self.apply_as_kops(as_addon(document("v1", "ConfigMap", "users-own", data={"old": "1"})))
        unknown = document("example.com/v1", "Widget", "one")
        found = kops_objects.read([unknown, document("v1", "ConfigMap", "users-own")])
        self.assertEqual([live and live["data"] for live in found], [None, {"old": "1"}])

        channel = {"user-1": as_addon(document("v1", "ConfigMap", "users-own", data={"new": "1"}))}
        self.assertEqual(self.reconcile(channel), {})
        self.assertEqual(self.get("configmap", "users-own")["data"], {"new": "1"})
