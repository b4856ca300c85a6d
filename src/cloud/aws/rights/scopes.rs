//! How far an action must reach. Tags decide where AWS allows, since they also cover what has left the manifest.
//! What holds for one kind only is in that kind's file.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Action, Duty, Needs, Scope, service, texts};
use crate::resource::{Phase, cluster_tag};
use crate::value::field;

/// The longest folder that holds all of these.
fn common_folder<'a>(folders: &[&'a str]) -> &'a str {
    let first = folders.first().copied().unwrap_or_default();
    let ends = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    ends.into_iter().find(|start| folders.iter().all(|folder| folder.starts_with(start))).unwrap_or_default()
}

impl Needs {
    pub fn owner_tag(&self) -> String {
        cluster_tag(&self.cluster)
    }

    pub fn of_cluster(&self) -> Scope {
        Scope::when(json!({"StringEquals": {format!("aws:ResourceTag/{}", self.owner_tag()): "owned"}}))
    }

    /// What Kubernetes makes has the cluster's tag and no phase.
    pub fn of_phases(&self, duty: &Duty) -> Scope {
        match duty.phases.len() == Phase::ALL.len() {
            true => self.of_cluster(),
            false => self.of_cluster().and("StringEqualsIfExists", "aws:ResourceTag/prov/phase", json!(duty.phases)),
        }
    }

    /// A request that gives a new resource the tags of the cluster and of these phases.
    pub fn tagging_as_own(&self, duty: &Duty) -> Scope {
        let scope = Scope::default().and("StringEquals", &format!("aws:RequestTag/{}", self.owner_tag()), "owned");
        match duty.phases.len() == Phase::ALL.len() {
            true => scope,
            false => scope.and("StringEquals", "aws:RequestTag/prov/phase", json!(duty.phases)),
        }
    }

    /// All that an action may be done to.
    pub(super) fn scopes(&self, duty: &Duty, action: &Action) -> Vec<Scope> {
        let mut scopes = action.scopes.unwrap_or(Self::usual_scopes)(self, duty, action);
        scopes.extend(self.surroundings(duty, action));
        for rule in [action.more_scopes, action.rare_scopes].into_iter().flatten() {
            scopes.extend(rule(self, duty, action));
        }
        scopes
    }

    pub fn usual_scopes(&self, duty: &Duty, action: &Action) -> Vec<Scope> {
        match action.name {
            _ if action.is_read() => vec![Scope::default()],
            _ if action.creates => vec![self.tagging_as_own(duty)],
            "iam:CreateServiceLinkedRole" => {
                let services =
                    ["autoscaling", "elasticloadbalancing", "spot"].map(|name| format!("{name}.amazonaws.com"));
                vec![Scope::default().and("StringEquals", "iam:AWSServiceName", services.to_vec())]
            }
            "ec2:CreateTags" | "elasticloadbalancing:AddTags" => {
                // The key is there only in a call that creates, and that call needs a permission of its own.
                let create_action = format!("{}:CreateAction", service(action.name));
                vec![self.of_phases(duty), Scope::default().and("Null", &create_action, "false")]
            }
            _ => vec![self.of_phases(duty)],
        }
    }

    /// The kind's resources by their field `name`, which is the cluster's own and which the state store keeps. IAM
    /// cannot tell tagging at creation from any other, so there the name limits both.
    pub fn on_names(&self, duty: &Duty, service: &str, prefix: &str) -> Vec<Scope> {
        let names = texts(duty.own(), "name");
        Vec::from_iter(Scope::on(names.iter().map(|name| self.arn(service, &format!("{prefix}{name}")))))
    }

    /// Tagging what is not the cluster's yet, in a way that cannot make another cluster's resource look owned.
    pub fn unless_of_another_cluster(&self, arn: String) -> Vec<Scope> {
        let unowned = |scope: Scope| {
            scope.and("StringEqualsIfExists", "aws:ResourceTag/KubernetesCluster", self.cluster.as_str())
        };
        Vec::from_iter(Scope::on([arn]).map(unowned))
    }

    /// For the kinds that keep files under a `folder` of a `bucket`.
    pub fn in_folders(&self, _: &Duty, action: &Action) -> Vec<Scope> {
        let arn = |resource: &str| self.arn("s3", resource);
        let mut folders = BTreeMap::<&str, Vec<&str>>::new();
        // One folder for all kinds of file keeps the policy short.
        let alike = self.duties.iter().filter(|other| action.is_read() || !other.phases.is_empty());
        for spec in alike.flat_map(|other| other.own().chain(&other.shared)) {
            if let [Some(bucket), Some(folder)] = ["bucket", "folder"].map(|name| field(spec, name).as_str()) {
                folders.entry(bucket).or_default().push(folder);
            }
        }
        Vec::from_iter(Scope::on(folders.iter().map(|(bucket, folders)| match action.name {
            "s3:ListBucket" => arn(bucket),
            _ => arn(&format!("{bucket}/{}*", common_folder(folders))),
        })))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_common_folder_ends_at_a_slash() {
        assert_eq!(super::common_folder(&["a/boot/nodes/", "a/boot/nodes2/"]), "a/boot/");
        assert_eq!(super::common_folder(&["a/"]), "a/");
        assert_eq!(super::common_folder(&["a/", "b/"]), "");
    }
}
