//! Whose rights a run uses.

use std::str::FromStr;

use crate::resource::Phase;
use crate::spec::Roles;

/// What `--role-arn`, or a variable in its place, says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Identity {
    /// The roles of `spec.prov.roles`, where it names any.
    #[default]
    ByManifest,
    /// The usual credentials, whatever the manifest says.
    Own,
    Role(String),
    /// The role of `KOPS_AWS_ROLE_ARN`, which says nothing about other clouds.
    AwsRole(String),
}

impl FromStr for Identity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.splitn(6, ':').collect::<Vec<_>>()[..] {
            ["none"] => Ok(Self::Own),
            ["arn", _, "iam", "", _, name] if name.strip_prefix("role/").is_some_and(|name| !name.is_empty()) => {
                Ok(Self::Role(text.to_owned()))
            }
            [email] if email.contains('@') && email.ends_with(".gserviceaccount.com") => Ok(Self::Role(text.to_owned())),
            _ => Err("give a role's ARN, such as arn:aws:iam::123456789012:role/NAME, a Google service account's email address, or `none`".into()),
        }
    }
}

impl Identity {
    /// What holds for calls to one cloud.
    pub fn on(&self, cloud: &str) -> &Self {
        match self {
            Self::AwsRole(_) if cloud != "aws" => &Self::ByManifest,
            _ => self,
        }
    }

    /// The manifest comes out of the state store, so it cannot say how to open that.
    pub fn for_store(&self) -> Option<&str> {
        if let Self::Role(arn) | Self::AwsRole(arn) = self { Some(arn) } else { None }
    }

    pub fn for_phase<'a>(&'a self, roles: &'a Roles, phase: Phase, writes: bool) -> Option<&'a str> {
        let own = match phase {
            Phase::Iam => &roles.iam,
            Phase::Network => &roles.network,
            Phase::Cluster | Phase::Addons => &roles.cluster,
        };
        match self {
            Self::ByManifest => roles.preview.as_deref().filter(|_| !writes).or(own.as_deref()),
            _ => self.for_store(),
        }
    }
}
