//! What the environment says.

use crate::record::Motive;

/// An empty variable counts as unset: that is what a pipeline's missing setting looks like.
pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()).filter(|value| !value.is_empty())
}

/// Who runs this, as `user@host`. In a pipeline, the user is the one who set it off.
pub fn author() -> String {
    let user = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER"].into_iter().find_map(variable);
    let host = variable("HOSTNAME").or_else(|| Some(std::fs::read_to_string("/etc/hostname").ok()?.trim().to_owned()));
    [user, host].map(|name| name.unwrap_or(Motive::UNKNOWN.into())).join("@")
}
