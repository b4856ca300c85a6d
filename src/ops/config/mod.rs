//! From files and the stored record to what is desired. Nothing here calls a cloud, or changes a record.

mod blueprint;
mod catalog;
mod configuration;
pub mod defaults;
pub mod denied_defaults;
mod desired;
mod draft;
mod drift_exceptions;
pub mod edits;
mod features;
pub mod imports;
mod inherited;
mod plugins;
mod settings;
mod stack;

pub use catalog::catalog;
pub use configuration::Configuration;
pub use desired::Desired;
pub use draft::Draft;
pub use edits::stored_spec;
pub use settings::Settings;
