//! The command line: flags in, text and an exit code out.

mod api_flags;
mod closing;
mod commands;
mod ending;
mod environment;
mod flags;
mod global;
mod interrupt;
#[cfg(test)]
mod manual;
mod output;
mod plan_flags;
mod program;
mod roll_flags;
mod session;
mod spellings;
mod suggestions;

pub use program::main;
