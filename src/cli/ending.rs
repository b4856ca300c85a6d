//! How a command ends.

use crate::diag::Diagnostics;
use crate::ops::Failure;

/// How a command that did its work ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Success {
    Done,
    ChangesPending,
}

pub type Ending = Result<Success, Failure>;

/// What a document lists as the errors of a command that has come to this.
pub fn errors<T>(result: &Result<T, Failure>) -> Diagnostics {
    result.as_ref().err().map(Failure::errors).unwrap_or_default()
}
