//! One function for each thing that a user or a controller asks for. Each reads from top to bottom.

pub mod amend;
pub mod delete;
mod frontend;
mod lock;
pub mod migrate;
pub mod move_state;
pub mod reconcile;
pub mod roll;
pub mod rollback;
pub mod rotate;
mod steps;
pub mod update;
pub mod upgrade;

pub use frontend::{Converged, Frontend, MigrationFrontend, Review, RollFrontend, Rolled, Written};
pub use lock::{Locking, exclusively, exclusively_if_in_use};
