//! The settings of components and addons. Each kops field is one row: its name, its type, and where it goes.

mod addons;
mod kubernetes;

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value as Json, json};

use super::clouds::only_on_aws;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Text,
    /// Zero or more.
    Int,
    Signed,
    Choice(&'static [&'static str]),
    Quantity,
    /// From 0 to 1.
    Fraction,
    /// A path that the API server's pod can see.
    Under(&'static [&'static str]),
    Bool,
    List,
    Map,
    /// A map of lists.
    Lists,
    /// A map of true or false.
    Gates,
    /// `a<1,b<2` or `a=1,b=2`, which becomes a map.
    Pairs,
    Duration,
    /// A single value that becomes a list.
    One,
    /// A field of that type, which another cloud refuses.
    OnlyOnAws(&'static Type),
}

use Type::*;
use addons::*;
use kubernetes::*;

/// A target is a dotted path in the component's configuration; `--name` is a flag and `$NAME` a variable. An empty one is
/// the field's own name, and so is `=`, after which stands the description of a field that the models act on.
type Row = (&'static str, Type, &'static str);

fn describe((name, kind, target): &Row) -> String {
    let effect = match (*name, *target) {
        (_, words) if words.starts_with('=') => words[1..].to_owned(),
        (_, variable) if variable.starts_with('$') => format!("Sets the component's variable `{}`.", &variable[1..]),
        (_, flag) if flag.starts_with("--") => format!("Sets the component's flag `{flag}`."),
        (_, path) if path.starts_with("resources.") => format!("Sets `{path}` of the component's pod."),
        (name, path) => format!(
            "Sets `{}` in the component's configuration.",
            if path.is_empty() { name } else { path.trim_start_matches("config.") }
        ),
    };
    match kind {
        Quantity => format!("{effect} An amount such as `200m` or `1Gi`."),
        Duration => format!("{effect} A time such as `30s`."),
        Pairs => format!("{effect} Pairs such as `memory.available<100Mi,nodefs.available<10%`."),
        Under(folders) => format!("{effect} It must start with one of: {}.", folders.join(", ")),
        _ => effect,
    }
}

fn schema_of_type(kind: &Type) -> Schema {
    let text = || json!({"type": "string"});
    match kind {
        Text | Pairs | Duration | One | Quantity | Fraction | Under(_) => json_schema!({"type": "string"}),
        Choice(choices) => json_schema!({"type": "string", "enum": choices}),
        Signed => json_schema!({"type": "integer"}),
        Int => json_schema!({"type": "integer", "minimum": 0}),
        Bool => json_schema!({"type": "boolean"}),
        List => json_schema!({"type": "array", "items": text()}),
        Map => json_schema!({"type": "object", "additionalProperties": text()}),
        Lists => json_schema!({"type": "object", "additionalProperties": {"type": "array", "items": text()}}),
        Gates => json_schema!({"type": "object", "additionalProperties": {"type": "boolean"}}),
        OnlyOnAws(inner) => {
            let mut schema = schema_of_type(inner);
            only_on_aws(&mut schema);
            schema
        }
    }
}

fn schema(rows: &[&[Row]]) -> Schema {
    let properties = rows.iter().copied().flatten().map(|row @ (name, kind, _)| {
        let mut schema = schema_of_type(kind);
        schema.insert("description".into(), describe(row).into());
        (name.to_string(), schema.to_value())
    });
    json_schema!({"type": "object", "properties": properties.collect::<serde_json::Map<_, _>>()})
}

fn flag_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(flag_text).collect::<Vec<_>>().join(","),
        Json::Object(map) => {
            map.iter().map(|(key, value)| format!("{key}={}", flag_text(value))).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}

pub(super) fn is_quantity(text: &str) -> bool {
    let number = text.trim_end_matches(char::is_alphabetic);
    let units = ["", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"];
    number.parse::<f64>().is_ok_and(|amount| amount >= 0.0) && units.contains(&&text[number.len()..])
}

/// Go has no days, and takes no spaces.
pub(super) fn is_duration(text: &str) -> bool {
    humantime::parse_duration(text).is_ok() && text.chars().all(|c| c.is_ascii_digit() || ".hms".contains(c))
}

fn convert(kind: Type, value: Json) -> Result<Json, &'static str> {
    let text = value.as_str().unwrap_or_default();
    match kind {
        OnlyOnAws(inner) => convert(*inner, value),
        One => Ok(json!([value])),
        Quantity if !is_quantity(text) => Err("write an amount such as 200m or 1Gi"),
        Under(folders) if !folders.iter().any(|folder| text.starts_with(folder)) => Err(
            "the API server reads files under /srv/kubernetes or /etc/kubernetes/audit, and writes logs under /var/log",
        ),
        Pairs => {
            let pairs = text.split(',').map(|pair| {
                pair.split_once(['<', '=']).map(|(key, value)| (key.trim().to_owned(), json!(value.trim())))
            });
            pairs
                .collect::<Option<_>>()
                .map(Json::Object)
                .ok_or("write pairs such as memory.available<100Mi,nodefs.available<10%")
        }
        Duration if !is_duration(text) => Err("write a time such as 30s or 1h30m"),
        Fraction if !text.parse().is_ok_and(|share: f64| (0.0..=1.0).contains(&share)) => {
            Err("write a number from 0 to 1")
        }
        _ => Ok(value),
    }
}

/// Puts kops's fields in the component's own terms. Returns the fields whose values do not fit, with advice.
fn translate(settings: &mut BTreeMap<String, Json>, rows: &[&[Row]]) -> Vec<(&'static str, &'static str)> {
    let (mut translated, mut mistakes) = (json!({}), Vec::new());
    for (name, kind, target) in rows.iter().copied().flatten() {
        let Some(value) = settings.remove(*name).filter(|value| value != "") else { continue };
        match (convert(*kind, value), target.strip_prefix("--")) {
            (Err(advice), _) => mistakes.push((*name, advice)),
            (Ok(value), Some(flag)) => translated["flags"][flag] = flag_text(&value).into(),
            (Ok(value), None) if target.starts_with('$') => translated["env"][&target[1..]] = flag_text(&value).into(),
            (Ok(value), None) if target.is_empty() || target.starts_with('=') => translated[*name] = value,
            (Ok(value), None) => *target.split('.').fold(&mut translated, |place, step| &mut place[step]) = value,
        }
    }
    let mut soft = translated["evictionSoft"].as_object().into_iter().flat_map(|signals| signals.keys());
    if soft.any(|signal| translated["evictionSoftGracePeriod"][signal].is_null()) {
        mistakes.push(("evictionSoft", "give each of its signals an `evictionSoftGracePeriod` beside it"));
    }
    settings.extend(translated.as_object().cloned().unwrap_or_default());
    mistakes
}

macro_rules! components {
    ($($name:ident: $rows:expr;)*) => {$(
        #[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name(pub BTreeMap<String, Json>);

        impl $name {
            pub fn translate(&mut self) -> Vec<(&'static str, &'static str)> {
                translate(&mut self.0, &$rows)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                schema(&$rows)
            }
        }
    )*};
}

components! {
    Kubelet: [KUBELET];
    ApiServer: [API_SERVER, RESOURCES];
    ControllerManager: [CONTROLLER_MANAGER, RESOURCES];
    Scheduler: [RESOURCES];
    Proxy: [PROXY];
    CloudController: [CLOUD_CONTROLLER];
    Autoscaler: [AUTOSCALER, REQUESTS];
    MetricsServer: [METRICS_SERVER];
    SnapshotController: [SNAPSHOT_CONTROLLER];
    ProblemDetector: [PROBLEM_DETECTOR, REQUESTS, LIMITS];
    ExternalDns: [EXTERNAL_DNS];
    CertManager: [CERT_MANAGER];
    TerminationHandler: [TERMINATION_HANDLER, REQUESTS];
    BalancerController: [BALANCER_CONTROLLER, REQUESTS, LIMITS];
    IdentityWebhook: [IDENTITY_WEBHOOK];
}
