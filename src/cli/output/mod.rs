//! All that the commands print.

mod console;
mod difference;
pub mod documents;
mod entries;
pub mod events;
pub mod github;
pub mod graph;
pub mod handover;
pub mod health;
mod html;
mod inline;
pub mod json;
mod listing;
pub mod markdown;
pub mod migration;
mod progress;
mod report;
pub mod rollout;
mod statements;
pub mod status;
pub mod step_summary;
pub mod survey;
mod tally;
mod text;
mod timeline;

pub use console::{diagnostics, note, result, result_or_end};
pub use difference::differences;
pub use entries::Detail;
pub use listing::{Format, applied_phases, print, print_manifests, row, table};
pub use progress::Progress;
pub use report::{NO_CHANGES, Report};
pub use text::plan;
pub use timeline::Timeline;
