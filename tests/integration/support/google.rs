//! A world on the fake of Google Cloud.

use std::collections::BTreeMap;

use super::emulator::Emulator;
use super::{Json, Manifest, NAME, World, items, json, repository, text};

pub const PROJECT: &str = "testproject";
/// What `memfs://tests` stands for in the real manifests.
const BUCKET: &str = "tests";
const CREDENTIALS: &str = "google.json";

impl World {
    /// When it is dropped, no request may have broken Google's discovery documents.
    pub fn on_gce() -> Self {
        let world = Self::on(Emulator::take(true));
        world.act_as("owner");
        world
    }

    pub fn is_google(&self) -> bool {
        self.emulator.borrow().as_ref().is_some_and(|emulator| emulator.is_google)
    }

    /// Every world has these, so that no run looks for Google or for a metadata server.
    pub fn google_settings(&self) -> BTreeMap<String, String> {
        let services = ["COMPUTE", "DNS", "IAM", "CLOUDKMS", "CLOUDRESOURCEMANAGER", "STORAGE"];
        let endpoints =
            services.map(|name| (format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{name}"), self.proxy.endpoint.clone()));
        let credentials = ("GOOGLE_APPLICATION_CREDENTIALS".to_owned(), self.path(CREDENTIALS).display().to_string());
        endpoints.into_iter().chain([credentials]).collect()
    }

    /// Those of `owner`, or of a member such as `user:a@example.com`.
    pub fn credentials(&self, caller: &str) -> Json {
        let token_uri = format!("{}/token", self.proxy.endpoint);
        json!({"type": "authorized_user", "client_id": "test", "client_secret": "test", "refresh_token": caller, "token_uri": token_uri})
    }

    pub fn act_as(&self, caller: &str) {
        self.write(CREDENTIALS, &self.credentials(caller).to_string());
    }

    /// One of the controls in `scripts/gce_emulator.py`.
    pub fn fake(&self, control: &str, parameters: Json) -> Json {
        self.emulator.borrow_mut().as_mut().unwrap().call("fake", control, &parameters)
    }

    /// A call as the owner, by its id in the discovery documents. It does not pass the proxy.
    #[track_caller]
    pub fn google(&self, method: &str, parameters: Json) -> Json {
        let answer = self.emulator.borrow_mut().as_mut().unwrap().call("google", method, &parameters);
        assert!(answer["Error"].is_null(), "{method}: {answer}");
        answer
    }

    /// The resources of a collection such as `instances`, everywhere.
    pub fn collection(&self, name: &str) -> Vec<Json> {
        let all = self.fake("inventory", json!({}));
        let found = all.as_object().unwrap().iter().filter(|(path, _)| path.rsplit('/').nth(1) == Some(name));
        found.map(|(_, resource)| resource.clone()).collect()
    }

    pub(super) fn google_portrait(&self) -> Vec<String> {
        self.fake("portrait", json!({}))
            .as_object()
            .unwrap()
            .iter()
            .map(|(path, all)| format!("{path} {all}"))
            .collect()
    }

    pub fn create_managed_zone(&self, domain: &str) {
        let zone = json!({"name": domain.replace('.', "-"), "dnsName": format!("{domain}.")});
        self.google("dns.managedZones.create", json!({"project": PROJECT, "body": zone}));
    }

    /// On either cloud.
    pub fn put_object(&self, bucket: &str, key: &str, content: &str) {
        if self.is_google() {
            self.google("storage.objects.insert", json!({"bucket": bucket, "name": key, "media": content}));
        } else {
            self.aws("s3.put_object", json!({"Bucket": bucket, "Key": key, "Body": content}));
        }
    }

    pub fn create_bucket(&self, project: &str, name: &str, is_uniform: bool) {
        let bucket = json!({"name": name, "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": is_uniform}}});
        self.google("storage.buckets.insert", json!({"project": project, "body": bucket}));
    }

    /// The machines' names, each with the value of a key of its metadata.
    pub fn machines(&self, key: &str) -> BTreeMap<String, String> {
        let value = |machine: &Json| {
            let entry = items(&machine["metadata"]["items"]).into_iter().find(|entry| entry["key"] == key);
            entry.map(|entry| text(&entry["value"])).unwrap_or_default()
        };
        self.collection("instances").iter().map(|machine| (text(&machine["name"]), value(machine))).collect()
    }

    /// Makes what a real manifest expects, and returns it with a `gs://` base and without its invalid taint.
    pub fn stage_on_gce(&self, name: &str) -> String {
        self.create_managed_zone("example.com");
        self.create_bucket(PROJECT, BUCKET, true);
        let manifest = std::fs::read_to_string(repository(&format!("../shared/manifests/{name}.yaml"))).unwrap();
        manifest.replace("memfs://", "gs://").replace("  taints:\n  - a=b:c\n", "")
    }
}

impl Manifest {
    /// Private, behind a NAT and a load balancer, with no DNS.
    pub fn on_gce() -> Self {
        let etcd = |name: &str| json!({"name": name, "etcdMembers": [{"name": "a", "instanceGroup": "control"}]});
        let spec = json!({
            "cloudProvider": "gce",
            "project": PROJECT,
            "kubernetesVersion": "1.34.10",
            "api": {"loadBalancer": {"type": "Public"}},
            "topology": {"dns": {"type": "None"}},
            "kubernetesApiAccess": ["198.51.100.0/24"],
            "sshAccess": ["203.0.113.0/24"],
            "subnets": [{"name": "main", "region": "us-east1", "type": "Private", "cidr": "10.0.1.0/24"}],
            "etcdClusters": [etcd("main"), etcd("events")],
        });
        let groups = json!({
            "control": {"role": "ControlPlane", "subnets": ["main"], "zones": ["us-east1-b"]},
            "nodes": {"role": "Node", "minSize": 2, "maxSize": 4, "subnets": ["main"], "zones": ["us-east1-b", "us-east1-c"]},
        });
        Self { name: NAME.into(), spec, groups }
    }
}
