//! pod_networks
