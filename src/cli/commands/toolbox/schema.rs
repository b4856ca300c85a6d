use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value as Json;

use crate::cli::output::{events, json};
use crate::spec::{ManifestKind, schema};

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    /// A document of any kind
    #[value(alias = "manifests")]
    Manifest,
    Cluster,
    #[value(name = "instancegroup", alias = "ig")]
    InstanceGroup,
    Stack,
    /// A file of an overlay
    #[value(alias = "models")]
    Model,
    /// What `--output json` prints
    Plan,
    /// A line of `--log-format json`
    #[value(alias = "events")]
    Event,
}

#[derive(Args)]
pub struct Schema {
    /// What the schema describes
    #[arg(default_value = "manifest")]
    subject: Subject,
}

fn of_output<T: JsonSchema>() -> Json {
    SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<T>().to_value()
}

impl Schema {
    pub(super) fn text(&self) -> String {
        let schema = match self.subject {
            Subject::Manifest => schema::of_any_manifest(),
            Subject::Cluster => schema::of_manifest(ManifestKind::Cluster),
            Subject::InstanceGroup => schema::of_manifest(ManifestKind::InstanceGroup),
            Subject::Stack => schema::of_manifest(ManifestKind::Stack),
            Subject::Model => crate::model::json_schema(&crate::ops::config::catalog(crate::cloud::PLATFORMS)),
            Subject::Plan => of_output::<json::Document<'_>>(),
            Subject::Event => of_output::<events::Line<'_>>(),
        };
        format!("{schema:#}")
    }
}
