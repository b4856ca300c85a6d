//! How a command ends.

use crate::ops::Failure;

/// How a command that did its work ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Success {
    Done,
    ChangesPending,
}

pub type Ending = Result<Success, Failure>;
