//! How far each action must reach. Tags decide where AWS allows, since they also cover what has left the manifest.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Duty, Needs, Scope, is_read, operation, service, texts};
use crate::cloud::aws::compute::image::parameter_of;
use crate::cloud::aws::dns::claim_name;
use crate::cloud::aws::iam::oidc_provider::resource_name;
use crate::cloud::aws::partition;
use crate::cloud::aws::storage::tenant::READ_TAGS;
use crate::resource::{Phase, cluster_tag, sharing_tag};
use crate::value::field;

pub(super) const RECORD_NAMES: &str = "route53:ChangeResourceRecordSetsNormalizedRecordNames";

/// The calls that make a resource, with its tags.
const CREATES: [&str; 20] = [
    "autoscaling:CreateAutoScalingGroup",
    "ec2:AllocateAddress",
    "ec2:AuthorizeSecurityGroupEgress",
    "ec2:AuthorizeSecurityGroupIngress",
    "ec2:CreateEgressOnlyInternetGateway",
    "ec2:CreateInternetGateway",
    "ec2:CreateLaunchTemplate",
    "ec2:CreateNatGateway",
    "ec2:CreateNetworkInterface",
    "ec2:CreateRouteTable",
    "ec2:CreateSecurityGroup",
    "ec2:CreateSubnet",
    "ec2:CreateVolume",
    "ec2:CreateVpc",
    "ec2:ImportKeyPair",
    "elasticloadbalancing:CreateListener",
    "elasticloadbalancing:CreateLoadBalancer",
    "elasticloadbalancing:CreateTargetGroup",
    "iam:CreateInstanceProfile",
    "iam:CreateRole",
];

/// What a launch is checked against, apart from its template.
const LAUNCH_PARTS: [&str; 9] = [
    "image",
    "snapshot",
    "instance",
    "volume",
    "network-interface",
    "subnet",
    "security-group",
    "key-pair",
    "spot-instances-request",
];

/// What could give a role more than its boundary allows.
const BOUNDED: [&str; 4] =
    ["iam:CreateRole", "iam:PutRolePolicy", "iam:AttachRolePolicy", "iam:PutRolePermissionsBoundary"];

/// The longest folder that holds all of these.
fn common_folder<'a>(folders: &[&'a str]) -> &'a str {
    let first = folders.first().copied().unwrap_or_default();
    let ends = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    ends.into_iter().find(|start| folders.iter().all(|folder| folder.starts_with(start))).unwrap_or_default()
}

impl Needs {
    pub(super) fn owner_tag(&self) -> String {
        cluster_tag(&self.cluster)
    }

    pub(super) fn of_cluster(&self) -> Scope {
        Scope::when(json!({"StringEquals": {format!("aws:ResourceTag/{}", self.owner_tag()): "owned"}}))
    }

    /// What Kubernetes makes has the cluster's tag and no phase.
    fn of_phases(&self, duty: &Duty) -> Scope {
        match duty.phases.len() == Phase::ALL.len() {
            true => self.of_cluster(),
            false => self.of_cluster().and("StringEqualsIfExists", "aws:ResourceTag/prov/phase", json!(duty.phases)),
        }
    }

    fn tagged(&self, scope: Scope, duty: &Duty) -> Scope {
        let scope = scope.and("StringEquals", &format!("aws:RequestTag/{}", self.owner_tag()), "owned");
        match duty.phases.len() == Phase::ALL.len() {
            true => scope,
            false => scope.and("StringEquals", "aws:RequestTag/prov/phase", json!(duty.phases)),
        }
    }

    fn named(&self, sort: &str, duty: Option<&Duty>) -> Option<Scope> {
        let names = texts(duty?.own(), "name");
        Scope::on(names.iter().map(|name| self.arn("iam", &format!("{sort}/{name}"))))
    }

    pub(super) fn scopes(&self, duty: &Duty, action: &str) -> Vec<Scope> {
        let by =
            |name: &str, arn: &dyn Fn(&str) -> String| Scope::on(texts(duty.own(), name).iter().map(|text| arn(text)));
        let mut scopes = match (service(action), operation(action)) {
            ("s3", _) => Vec::from_iter(self.in_s3(duty, action)),
            // These have names that are the cluster's own, and that the state store keeps.
            ("sqs", _) => Vec::from_iter(by("name", &|name| self.arn("sqs", name))),
            ("events", _) => Vec::from_iter(by("name", &|name| self.arn("events", &format!("rule/{name}")))),
            ("iam", name) if name.ends_with("OpenIDConnectProvider") => {
                Vec::from_iter(by("url", &|url| self.arn("iam", &resource_name(url))))
            }
            ("ssm", _) => Vec::from_iter(self.on_parameters(duty)),
            _ if is_read(action) => vec![Scope::default()],
            ("route53", "ChangeResourceRecordSets") => Vec::from_iter(self.on_records(duty)),
            // Neither the zone's id nor the VPC's is known beforehand.
            ("route53", _) => Vec::from_iter(duty.own().next().map(|_| Scope::default())),
            ("iam", "PassRole") => self.passed_roles(duty),
            ("iam", "CreateServiceLinkedRole") => {
                let services =
                    ["autoscaling", "elasticloadbalancing", "spot"].map(|name| format!("{name}.amazonaws.com"));
                vec![Scope::default().and("StringEquals", "iam:AWSServiceName", services.to_vec())]
            }
            // AWS tries a group's template with the caller's rights, which thus launch from the cluster's templates only.
            ("ec2", "RunInstances") => {
                let parts = LAUNCH_PARTS.map(|sort| self.anywhere(sort, "*"));
                let from_template = |scope: Scope| scope.and("Null", "ec2:LaunchTemplate", "false");
                [self.of_phases(duty)].into_iter().chain(Scope::on(parts).map(from_template)).collect()
            }
            _ if duty.schema.kind == "aws.subnet_tags" => Vec::from_iter(self.on_shared_subnets(duty)),
            _ if CREATES.contains(&action) => vec![self.tagged(Scope::default(), duty)],
            _ => [self.of_phases(duty)].into_iter().chain(self.first_tagging(duty, action)).collect(),
        };
        scopes.extend(self.surroundings(duty, action));
        scopes.extend(self.without_cluster_tag(duty, action));
        self.within_boundary(duty, action, scopes)
    }

    /// Tagging what is not the cluster's yet, in a way that cannot make someone else's resource look owned.
    fn first_tagging(&self, duty: &Duty, action: &str) -> Vec<Scope> {
        // The key is there only in a call that creates, and that call needs a right of its own.
        let at_creation = |service: &str| Scope::default().and("Null", &format!("{service}:CreateAction"), "false");
        let unowned = |scope: Option<Scope>| {
            scope.map(|scope| {
                scope.and("StringEqualsIfExists", "aws:ResourceTag/KubernetesCluster", self.cluster.as_str())
            })
        };
        Vec::from_iter(match action {
            // The rule that AWS puts in each new group has no tags. A rule's tags grant nothing.
            "ec2:CreateTags" if duty.schema.kind == "aws.security_group_rules" => {
                return [Some(at_creation("ec2")), unowned(Scope::on([self.arn("ec2", "security-group-rule/*")]))]
                    .into_iter()
                    .flatten()
                    .collect();
            }
            "ec2:CreateTags" | "elasticloadbalancing:AddTags" => Some(at_creation(service(action))),
            // IAM cannot tell tagging at creation from any other, so the name limits both.
            "iam:TagRole" => self.named("role", Some(duty)),
            "iam:TagInstanceProfile" => self.named("instance-profile", Some(duty)),
            "autoscaling:CreateOrUpdateTags" => unowned(Scope::on([
                self.arn("autoscaling", &format!("autoScalingGroup:*:autoScalingGroupName/*.{}", self.cluster))
            ])),
            _ => None,
        })
    }

    /// Tagging what lacks the cluster's tag: a volume that has lost it, and another cluster's rule that this one needs.
    pub(super) fn without_cluster_tag(&self, duty: &Duty, action: &str) -> Option<Scope> {
        let has_shared_group = || duty.own().any(|rules| *field(rules, "claims_entries") == false.into());
        match (duty.schema.kind, action) {
            ("aws.volume", "ec2:CreateTags") => {
                let scope = Scope::on([self.arn("ec2", "volume/*")])?;
                Some(scope.and("StringEquals", "aws:ResourceTag/KubernetesCluster", self.cluster.as_str()))
            }
            ("aws.security_group_rules", "ec2:CreateTags" | "ec2:DeleteTags") if has_shared_group() => {
                let scope = Scope::on([self.arn("ec2", "security-group-rule/*")])?;
                let scope = scope.and("ForAllValues:StringEquals", "aws:TagKeys", vec![sharing_tag(&self.cluster)]);
                Some(scope.and("Null", "aws:TagKeys", "false"))
            }
            _ => None,
        }
    }

    fn within_boundary(&self, duty: &Duty, action: &str, scopes: Vec<Scope>) -> Vec<Scope> {
        let boundaries = texts(&duty.made, "permissions_boundary");
        if boundaries.is_empty() || duty.made.iter().any(|role| field(role, "permissions_boundary").is_empty()) {
            return scopes;
        }
        let bounded = |scope: Scope| scope.and("ArnEquals", "iam:PermissionsBoundary", json!(boundaries));
        match action {
            "iam:DeleteRolePermissionsBoundary" => Vec::new(),
            _ if BOUNDED.contains(&action) => scopes.into_iter().map(bounded).collect(),
            _ => scopes,
        }
    }

    pub(super) fn passes_unknown_roles(&self) -> bool {
        self.duties.iter().any(|duty| duty.schema.runs_machines && !duty.made.is_empty())
            && self.duty("aws.instance_profile").is_some_and(|profiles| !profiles.shared.is_empty())
    }

    fn passed_roles(&self, duty: &Duty) -> Vec<Scope> {
        let to_machines = Scope::default().and("StringLike", "iam:PassedToService", "ec2.amazonaws.com*");
        let unknown = (duty.schema.runs_machines && self.passes_unknown_roles()).then_some(to_machines);
        // Those of service accounts are assumed with a token, and never passed.
        let roles = self.duty("aws.iam_role").into_iter().flat_map(Duty::own);
        let (federated, others): (Vec<_>, Vec<_>) =
            roles.partition(|role| field(role, "trust").to_string().contains("AssumeRoleWithWebIdentity"));
        let names = &texts(others, "name") - &texts(federated, "name");
        Scope::on(names.iter().map(|name| self.arn("iam", &format!("role/{name}"))))
            .into_iter()
            .chain(unknown)
            .collect()
    }

    /// The SSM parameters that images are named by. A public one has no account in its ARN.
    fn on_parameters(&self, duty: &Duty) -> Option<Scope> {
        let arn = |parameter: &str| {
            // A version or a label may follow the name.
            if parameter.starts_with("arn:") {
                return parameter.split(':').take(6).collect::<Vec<_>>().join(":");
            }
            let path = parameter.split(':').next().unwrap_or_default().trim_start_matches('/');
            let account = if path.starts_with("aws/") { "" } else { &self.account };
            format!("arn:{}:ssm:{}:{account}:parameter/{path}", partition(&self.region).0, self.region)
        };
        Scope::on(texts(&duty.shared, "name").iter().filter_map(|name| parameter_of(name)).map(arn))
    }

    fn on_records(&self, duty: &Duty) -> Option<Scope> {
        duty.own().next()?;
        let names = texts(duty.own(), "name").into_iter().map(|name| name.trim_end_matches('.').to_lowercase());
        let mut names: Vec<String> = names.flat_map(|name| [claim_name(&name), name]).collect();
        // An association has only a claim, to a name that starts with the VPC's id.
        names.extend(names.is_empty().then(|| claim_name("vpc-*")));
        Some(Scope::default().and("ForAllValues:StringLike", RECORD_NAMES, names))
    }

    fn in_s3(&self, duty: &Duty, action: &str) -> Option<Scope> {
        let arn = |resource: &str| self.arn("s3", resource);
        if duty.schema.field("bucket").is_none() {
            let own = texts(duty.own(), "name");
            return Scope::on(match action {
                "s3:ListBucket" => own.union(&texts(&duty.shared, "name")).map(|name| arn(name)).collect::<Vec<_>>(),
                _ if is_read(action) && action != READ_TAGS => own.iter().map(|name| arn(name)).collect(),
                _ => own.iter().flat_map(|name| [arn(name), arn(&format!("{name}/*"))]).collect(),
            });
        }
        if duty.schema.field("folder").is_none() {
            return Scope::on(duty.own().filter_map(|file| {
                let bucket = arn(field(file, "bucket").as_str()?);
                Some(if action.contains("Bucket") {
                    bucket
                } else {
                    format!("{bucket}/{}", field(file, "path").as_str()?)
                })
            }));
        }
        let mut folders = BTreeMap::<&str, Vec<&str>>::new();
        // One folder for all kinds of file keeps the policy short.
        let alike = self.duties.iter().filter(|other| is_read(action) || !other.phases.is_empty());
        for spec in alike.flat_map(|other| other.own().chain(&other.shared)) {
            if let [Some(bucket), Some(folder)] = ["bucket", "folder"].map(|name| field(spec, name).as_str()) {
                folders.entry(bucket).or_default().push(folder);
            }
        }
        Scope::on(folders.iter().map(|(bucket, folders)| match action {
            "s3:ListBucket" => arn(bucket),
            _ => arn(&format!("{bucket}/{}*", common_folder(folders))),
        }))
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
