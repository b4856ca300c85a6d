//! A risk, with what it is a risk of.

use serde::Serialize;

use crate::plan::Cause;
use crate::resource::Risk;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Concern {
    #[serde(flatten)]
    pub risk: Risk,
    /// A task's id, instance groups, or a field of the manifest.
    pub subject: String,
    /// The task's id, if the subject is one task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

impl Concern {
    pub(super) fn about(subject: impl Into<String>, risk: Risk) -> Self {
        Self { risk, subject: subject.into(), task: None, cause: None }
    }
}
