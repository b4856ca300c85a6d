//! One run of an update or a delete: observe, plan, and if asked, apply.

mod apply;
mod boot_files;
mod charts;
mod checksums;
mod download;
mod etcd_members;
mod learn;
mod observe;
mod old_agents;
mod outputs;
mod pending;
mod pipeline;
pub mod preflight;
mod providers;
mod restored;
mod shared_vpc;
mod withdrawn_images;

pub use apply::{Evacuate, Outcome, apply};
pub use outputs::{ClusterOutputs, read_outputs};
pub use pipeline::Run;
