//! The fields of `networking.cilium` that kops still reads but no longer acts on. Its older releases wrote some of
//! them into every manifest, so they must not stop a run.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value as Json, json};

const SWITCHES: &str = "IPTablesRulesNoinstall autoIpv6NodeRoutes disableCNPStatusUpdates disableConntrack disableIpv4
    disableK8sServices enableRemoteNodeIdentity enableTracing enableipv4 enableipv6 keepBpfTemplates keepConfig
    logstash pprof reconfigureKubelet removeCbrBridge restartPods restore singleClusterRoute toFqdnsEnablePoller";
const TEXTS: &str = "accessLog allowLocalhost bpfRoot cniBinPath containerRuntimeLabels device envoyLog
    ipv4ClusterCidrMaskSize ipv4Node ipv4Range ipv4ServiceRange ipv6ClusterAllocCidr ipv6Node ipv6Range
    ipv6ServiceRange k8sApiServer k8sKubeconfigPath labelPrefixFile lb libDir logstashAgent logstashProbeTimer
    nat46Range nodeInitBootstrapFile prefilterDevice prometheusServeAddr sidecarIstioProxyImage socketPath stateDir
    tracePayloadlen";
const LISTS: &str = "agentLabels containerRuntime debugVerbose labels logDriver";
const MAPS: &str = "containerRuntimeEndpoint logOpt";

#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct RetiredFields(BTreeMap<String, Json>);

impl RetiredFields {
    /// The names of those whose values ask for something that Cilium does not do anyway.
    pub fn in_use(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(name, value)| !is_harmless(name, value)).map(|(name, _)| name.as_str())
    }
}

fn is_harmless(name: &str, value: &Json) -> bool {
    match (name, value) {
        ("disableCNPStatusUpdates" | "enableRemoteNodeIdentity", _) => *value == true,
        ("enableipv4", _) => true,
        ("sidecarIstioProxyImage", _) => *value == "cilium/istio_proxy",
        (_, Json::String(text)) => text.is_empty() || text == "0",
        (_, Json::Array(items)) => items.is_empty(),
        (_, Json::Object(entries)) => entries.is_empty(),
        _ => *value == false,
    }
}

impl JsonSchema for RetiredFields {
    fn schema_name() -> Cow<'static, str> {
        "RetiredFields".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let types = [
            (SWITCHES, json!({"type": "boolean"})),
            (TEXTS, json!({"type": "string"})),
            (LISTS, json!({"type": "array", "items": {"type": "string"}})),
            (MAPS, json!({"type": "object", "additionalProperties": {"type": "string"}})),
        ];
        let mut properties = serde_json::Map::new();
        for (names, mut schema) in types {
            schema["description"] = "Has no effect, as in kops.".into();
            properties.extend(names.split_whitespace().map(|name| (name.to_owned(), schema.clone())));
        }
        schemars::json_schema!({"type": "object", "properties": properties})
    }
}
