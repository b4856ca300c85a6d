//! What `migrate` knows of a cluster that kops runs: what to carry over, and what stands in the way.
//!
//! Nothing here writes. `workflow/migrate` takes the steps.

pub mod addons;
pub mod estate;
pub mod fit;
mod keys;
mod names;
pub mod obstacles;
mod outline;
mod source;

pub use keys::KopsKeys;
pub use outline::Outline;
pub use source::KopsSource;
