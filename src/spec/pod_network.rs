//! The pod networks and their settings.

use super::Enabled;

sections! {
    /// The pod network. Default: Flannel.
    pub struct Networking {
        /// Write `{}` to bring your own.
        pub cni: Option<Enabled>,
        /// Write `{}` to route pods through the VPC's route table.
        pub kubenet: Option<Enabled>,
        /// Write `{}` for Flannel.
        pub flannel: Option<Enabled>,
        /// Write `{}` for Calico.
        pub calico: Option<Enabled>,
    }
}
