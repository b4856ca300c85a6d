//! The user's Helm charts.

use super::Verbatim;

sections! {
    pub struct Chart {
        /// The `https://` address of a chart repository, or the `oci://` address that the chart stands under.
        pub repository: String,
        /// The chart's name there.
        pub chart: String,
        /// One exact version.
        pub version: String,
        /// The SHA-256 of the chart's archive, which `helm pull` downloads.
        pub checksum: String,
        /// It is created if it is missing. Default: `default`.
        pub namespace: Option<String>,
        /// The chart's values. Previews show them, unless `prov.sensitive` names the release.
        #[serde(skip_serializing)]
        pub values: Verbatim,
        /// APIs of other addons that the chart insists on, such as `monitoring.coreos.com/v1`. A preview's rendering
        /// cannot ask the cluster, and takes these to be there.
        pub api_versions: Vec<String>,
        /// Reaches an OCI registry without TLS.
        #[serde(rename = "plainHTTP")]
        pub plain_http: bool,

        /// `values` as JSON, since models have no fractions.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub values_text: String,
        /// Its archive's address on `assets.fileRepository`.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub mirror_url: Option<String>,
        /// What `helm pull` needs to find it.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub pull_arguments: Vec<String>,
    }
}
