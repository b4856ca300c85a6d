//! How many clusters and stacks stand, from the previews of `update` and `rolling-update`. Nothing here writes.

mod inspect;
mod standing;
mod threads;

pub use inspect::Subject;
pub use standing::{Authority, Findings, Standing, State};
pub use threads::inspect_all;
