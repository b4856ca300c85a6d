//! Karpenter's settings, and what it is told of a group.

use std::collections::BTreeMap;

sections! {
    pub struct Karpenter {
        /// Installs it.
        pub enabled: bool,
        /// Its image, in place of the pinned one.
        pub image: Option<String>,
        /// How much it logs. Default: `info`.
        pub log_level: KarpenterLogLevel,
        /// Karpenter writes only `json`.
        pub log_encoding: Option<String>,
        /// Pairs such as `StaticCapacity=true,NodeRepair=true`. Default: `StaticCapacity=true`.
        pub feature_gates: Option<String>,
        /// `featureGates`, by their names in the chart's values.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        pub gates: BTreeMap<String, bool>,
        /// The processor time that its pod asks for. Default: `500m`.
        pub cpu_request: Option<String>,
        /// The memory that its pod asks for. Default: `1Gi`, or a lower `memoryLimit`.
        pub memory_request: Option<String>,
        /// The most memory that its pod may use. Default: `1Gi`, or a higher `memoryRequest`.
        pub memory_limit: Option<String>,
    }

    /// The parts of a group's NodePool that take parsing.
    pub struct NodePool {
        pub requirements: Vec<NodeRequirement>,
        pub uses_spot: bool,
    }

    pub struct NodeRequirement {
        pub key: String,
        pub operator: String,
        pub values: Vec<String>,
    }
}

choices! {
    pub enum GroupManager { #[default] CloudGroup, Karpenter }

    #[serde(rename_all = "lowercase")]
    pub enum KarpenterLogLevel { Debug, #[default] Info, Error }
}
