//! What `prov status` prints.

mod cells;
mod document;
mod markdown;
mod print;

pub use print::{Format, errors, print, print_failure};
