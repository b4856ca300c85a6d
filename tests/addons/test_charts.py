"""Helm charts through the channel, with a small chart of our own."""

import json
import time
from unittest import mock

from channel import ChannelTest, ledger, sha256
from helm import archive

TEMPLATES = {
    "crds/widget.yaml": """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {sign: {type: string, enum: [=, <]}}}}
""",
    "templates/all.yaml": """
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data:
  values: {{ toJson .Values | quote }}
  greeting: {{ required "greeting is required" .Values.greeting | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Minor | quote }}
---
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
stringData: {password: "{{ randAlphaNum 16 }}", greeting: {{ .Values.greeting | quote }}}
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: "{{ .Release.Name }}"}, sign: "="}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "{{ .Release.Name }}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: "{{ .Release.Name }}-kept", annotations: {helm.sh/resource-policy: keep}}}
{{- if .Values.refused }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}
{{- end }}
{{- if .Values.extra }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra"}}
{{- end }}
{{- range $event := list "pre-install" "post-upgrade" "pre-delete" "test" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ $.Release.Name }}-{{ $event }}", annotations: {helm.sh/hook: {{ $event }}}}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: job, image: job, args: [{{ $.Values.greeting | quote }}]}]}
{{- end }}
""",
}
NOTE = '{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"}}'
CHART = archive(
    {"hello/Chart.yaml": "{apiVersion: v2, name: hello, version: 1.0.0}"}
    | {f"hello/{path}": text for path, text in TEMPLATES.items()}
)


class Charts(ChannelTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        entry = {"name": "hello", "version": "1.0.0", "apiVersion": "v2", "urls": ["archives/hello.tgz"]}
        cls.server.files["stable/index.yaml"] = json.dumps({"apiVersion": "v1", "entries": {"hello": [entry]}}).encode()
        cls.server.files["stable/archives/hello.tgz"] = CHART

    def charts(self, releases, **changes):
        """The channel for releases of the chart, which are given as values by name."""
        chart = {"repository": f"{self.mirror}/stable", "chart": "hello", "version": "1.0.0", "namespace": "apps"}
        chart |= {"checksum": sha256(CHART)} | changes
        channel = self.channel({"prov": {"charts": {name: chart | {"values": releases[name]} for name in releases}}})
        return {name: text for name, text in channel.items() if name.startswith("chart-") or name == "node-bootstrap"}

    def test_a_chart_is_applied_keeps_its_random_values_and_is_pruned(self):
        values = {"greeting": "yes", "extra": True, "share": 0.5, "time": "12:30", "text": "${cluster.name}"}
        channel = self.charts({"one": values})
        self.assertEqual(self.reconcile(channel), {})
        data = self.get("configmap", "one", "apps")["data"]
        self.assertEqual((json.loads(data["values"]), data["kubernetes"]), (values, "34"))
        self.assertEqual(self.get("widget", "one", "apps")["sign"], "=")
        jobs = [
            self.get("job", f"one-{event}", "apps") for event in ("pre-install", "post-upgrade", "pre-delete", "test")
        ]
        self.assertEqual([bool(job) for job in jobs], [True, False, False, False])
        secret = self.get("secret", "one", "apps")

        self.reconcile(channel)
        self.assertEqual(self.get("secret", "one", "apps"), secret)

        for greeting in ("hi", "hello"):
            self.assertEqual(self.reconcile(self.charts({"one": {"greeting": greeting}})), {})
            job = self.pod_of("job", "one-post-upgrade", "apps")
            self.assertEqual(job["containers"][0]["args"], [greeting])
        changed = self.get("secret", "one", "apps")["data"]
        self.assertEqual(changed, {"password": secret["data"]["password"], "greeting": "aGVsbG8="})
        self.assertIsNone(self.get("configmap", "one-extra", "apps"))
        self.assertTrue(self.get("clusterrole", "one"))

        self.reconcile(self.charts({}))
        self.assertEqual([self.get(kind, "one", "apps") for kind in ("secret", "widget", "clusterrole")], [None] * 3)
        self.assertTrue(self.get("crd", "widgets.example.com"))
        self.assertTrue(self.get("secret", "one-kept", "apps"))

    def test_a_chart_that_is_refused_runs_its_hook_once_and_spares_the_addon_that_it_replaces(self):
        old = {"mine": "{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, namespace: default}}"}
        self.assertEqual(self.reconcile(self.charts({}) | old), {})
        channel, hooks = self.charts({"four": {"greeting": "hi", "refused": True}}), set()
        for _ in range(2):
            self.assertIn("Not_A_Name", self.reconcile(channel)["chart-four"])
            hooks.add(self.get("job", "four-pre-install", "apps")["metadata"]["uid"])
        self.assertEqual(len(hooks), 1)
        self.assertTrue(self.get("configmap", "mine", "default"))
        self.assertEqual(self.reconcile(self.charts({})), {})

    def test_what_a_refused_chart_has_made_is_pruned_with_it_and_nothing_else(self):
        theirs = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "theirs"}}
        self.api.call("POST", "/apis/storage.k8s.io/v1/storageclasses", theirs | {"provisioner": "example.com/a"})
        channel = self.charts({"five": {"greeting": "hi", "refused": True}})
        channel["classes"] = json.dumps(theirs | {"provisioner": "example.com/b"})
        self.assertEqual(sorted(self.reconcile(channel)), ["chart-five", "classes"])
        self.assertTrue(self.get("clusterrole", "five"))

        self.assertEqual(self.reconcile(self.charts({})), {})
        self.assertEqual([self.get(kind, "five", "apps") for kind in ("clusterrole", "configmap")], [None, None])
        self.assertTrue(self.get("storageclass", "theirs"))

    def test_a_chart_that_fails_is_reported_and_nothing_is_pruned(self):
        good = self.charts({"two": {"greeting": "hi", "extra": True}})
        self.assertEqual(self.reconcile(good), {})
        for channel, name, cause in [
            (self.charts({"two": {}}), "chart-two", "greeting is required"),
            (self.charts({"two": {"greeting": "hi"}}, checksum="0" * 64), "chart-two", "it is not used"),
            (self.charts({"renamed": {}}, checksum="1" * 64, chart="absent"), "chart-renamed", "not found"),
        ]:
            self.assertIn(cause, self.reconcile(channel)[name])
            self.assertTrue(self.get("configmap", "two-extra", "apps"))
        self.assertEqual(self.reconcile(good), {})

    def test_a_chart_comes_from_an_oci_registry_or_the_mirror(self):
        layer = archive({"oci/Chart.yaml": "{apiVersion: v2, name: oci, version: 1.0.0}", "oci/templates/a.yaml": NOTE})
        config = json.dumps({"apiVersion": "v2", "name": "oci", "version": "1.0.0"}).encode()
        manifest = {
            "schemaVersion": 2,
            "config": self.blob(config, "application/vnd.cncf.helm.config.v1+json"),
            "layers": [self.blob(layer, "application/vnd.cncf.helm.chart.content.v1.tar+gzip")],
        }
        manifest = json.dumps(manifest).encode()
        for reference in ("1.0.0", f"sha256:{sha256(manifest)}"):
            self.server.files[f"v2/charts/oci/manifests/{reference}"] = manifest
            self.server.types[f"v2/charts/oci/manifests/{reference}"] = "application/vnd.oci.image.manifest.v1+json"
        registry = self.mirror.replace("http:", "oci:") + "/charts"
        channel = self.charts({"pulled": {}}, repository=registry, chart="oci", checksum=sha256(layer), plainHTTP=True)
        self.assertEqual(self.reconcile(channel), {})
        self.assertTrue(self.get("configmap", "pulled", "apps"))

        mirrored = archive({"m/Chart.yaml": "{apiVersion: v2, name: m, version: 1.0.0}", "m/templates/a.yaml": NOTE})
        self.server.files["team/m-1.0.0.tgz"] = mirrored
        channel = self.charts(
            {"mirrored": {}}, repository="https://127.0.0.1:1/team", chart="m", checksum=sha256(mirrored)
        )
        self.assertEqual(self.reconcile(channel), {})
        self.assertTrue(self.get("configmap", "mirrored", "apps"))

    def blob(self, content, media_type):
        self.server.files[f"v2/charts/oci/blobs/sha256:{sha256(content)}"] = content
        return {"mediaType": media_type, "digest": f"sha256:{sha256(content)}", "size": len(content)}

    def test_one_node_applies_at_a_time(self):
        def lease(seconds_ago):
            renewed = time.strftime(ledger.TIME, time.gmtime(time.time() - seconds_ago))
            return {"metadata": {"name": ledger.LEASE}, "spec": {"holderIdentity": "another", "renewTime": renewed}}

        channel = self.charts({"three": {"greeting": "hi"}})
        self.api.call("POST", ledger.LEASES, lease(0))
        self.reconcile(channel)
        self.assertIsNone(self.get("configmap", "three", "apps"))
        self.api.call("PATCH", f"{ledger.LEASES}/{ledger.LEASE}", lease(ledger.LEASE_SECONDS + 5))
        self.reconcile(channel)
        self.assertTrue(self.get("configmap", "three", "apps"))

    def test_the_lease_is_renewed_while_an_addon_takes_long(self):
        def renewed():
            return self.api.call("GET", f"{ledger.LEASES}/{ledger.LEASE}")["spec"]["renewTime"]

        with mock.patch.object(ledger, "LEASE_SECONDS", 3), ledger.lease(self.api) as hold:
            self.assertTrue(hold())
            taken, deadline = renewed(), time.monotonic() + 60
            while renewed() == taken and time.monotonic() < deadline:
                time.sleep(0.2)
            self.assertGreater(renewed(), taken)
        self.assertIsNone(self.api.find(f"{ledger.LEASES}/{ledger.LEASE}"))
