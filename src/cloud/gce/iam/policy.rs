//! IAM policies. Others write them too, so each change is made to a fresh copy and sent with its etag.

use crate::cloud::gce::kind::prelude::*;

/// An older version would hide the conditions, and writing it back would drop them.
const VERSION: i32 = 3;

#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Project,
    /// By its path.
    Account(&'a str),
    Bucket(&'a str),
    /// A Cloud KMS key, by its path.
    Key(&'a str),
}

pub struct Policy(Json);

pub fn member(email: &str) -> String {
    format!("serviceAccount:{email}")
}

impl Policy {
    pub async fn read(gce: &Gce, holder: Holder<'_>) -> Outcome<Self> {
        let call = match holder {
            Holder::Project => Api::Projects.post(
                format!("projects/{}:getIamPolicy", gce.project),
                json!({"options": {"requestedPolicyVersion": VERSION}}),
            ),
            Holder::Account(path) => Api::Iam
                .call(reqwest::Method::POST, format!("{path}:getIamPolicy"))
                .with("options.requestedPolicyVersion", VERSION),
            Holder::Bucket(name) => {
                Api::Storage.get(format!("b/{name}/iam")).with("optionsRequestedPolicyVersion", VERSION)
            }
            Holder::Key(path) => {
                Api::Kms.get(format!("{path}:getIamPolicy")).with("options.requestedPolicyVersion", VERSION)
            }
        };
        gce.send(call).await.map(Self)
    }

    /// It writes nothing if `change` changes nothing.
    pub async fn edit(gce: &Gce, holder: Holder<'_>, change: impl FnOnce(&mut Self)) -> Outcome {
        let _turn = gce.policy_turn.lock().await;
        let mut policy = Self::read(gce, holder).await?;
        let before = policy.bindings().to_vec();
        change(&mut policy);
        if policy.bindings() == before {
            return Ok(());
        }
        let has_conditions = policy.bindings().iter().chain(&before).any(|binding| !binding["condition"].is_null());
        policy.0["version"] = if has_conditions { VERSION } else { 1 }.into();
        let call = match holder {
            Holder::Project => {
                Api::Projects.post(format!("projects/{}:setIamPolicy", gce.project), json!({"policy": policy.0}))
            }
            Holder::Account(path) => Api::Iam.post(format!("{path}:setIamPolicy"), json!({"policy": policy.0})),
            Holder::Bucket(name) => Api::Storage.call(reqwest::Method::PUT, format!("b/{name}/iam")).json(policy.0),
            Holder::Key(path) => Api::Kms.post(format!("{path}:setIamPolicy"), json!({"policy": policy.0})),
        };
        gce.send(call).await.map(drop)
    }

    pub fn bindings(&self) -> &[Json] {
        self.0["bindings"].list()
    }

    /// Each role and member that is bound without a condition.
    pub fn grants(&self) -> impl Iterator<Item = (String, String)> {
        let plain = self.bindings().iter().filter(|binding| binding["condition"].is_null());
        plain.flat_map(|binding| binding["members"].texts().into_iter().map(|member| (binding["role"].text(), member)))
    }

    pub fn retain(&mut self, keep: impl FnMut(&Json) -> bool) {
        if let Some(bindings) = self.0.get_mut("bindings").and_then(Json::as_array_mut) {
            bindings.retain(keep);
        }
    }

    pub fn push(&mut self, binding: Json) {
        self.0["bindings"] = self.bindings().iter().cloned().chain([binding]).collect();
    }

    /// Takes a member out of the binding with this role and condition.
    pub fn revoke(&mut self, role: &str, member: &str, condition: &Json) {
        for binding in self.0.get_mut("bindings").and_then(Json::as_array_mut).into_iter().flatten() {
            if binding["role"] == role && binding["condition"] == *condition {
                binding["members"] = binding["members"].texts().into_iter().filter(|known| known != member).collect();
            }
        }
        self.retain(|binding| !binding["members"].list().is_empty());
    }

    /// Gives or takes a role without a condition.
    pub fn set(&mut self, role: &str, member: &str, is_granted: bool) {
        let position =
            self.bindings().iter().position(|binding| binding["role"] == role && binding["condition"].is_null());
        let mut members = position.map(|at| self.bindings()[at]["members"].texts()).unwrap_or_default();
        if members.iter().any(|known| known == member) == is_granted {
            return;
        }
        members.retain(|known| known != member);
        members.extend(is_granted.then(|| member.to_owned()));
        match position {
            Some(at) => self.0["bindings"][at]["members"] = members.into(),
            None => self.push(json!({"role": role, "members": members})),
        }
        self.retain(|binding| !binding["members"].list().is_empty());
    }
}
