//! Models: YAML that says which tasks make up a cluster. They are parsed first and evaluated after.

mod built_in;
mod definition;
mod expand;
mod files;
mod schema;
mod template;
mod variables;

pub use built_in::edition;
pub use definition::{Feature, Models};
pub use expand::{evaluate, expand};
pub use files::{ModelFiles, Overlay, read_overlay};
pub use schema::json_schema;

#[cfg(test)]
mod tests;
