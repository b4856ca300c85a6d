use aws_sdk_ec2::types::ResourceType;

use super::rules;
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

fields! {
    pub struct SecurityGroup {
        id: String => output,
        vpc: String => required key fixed refers(&["aws.vpc"]),
        name: String => required key replace max(255),
        /// Set once: it is not worth a replacement.
        description: String => required unread max(255),
        tags: Tags => merged,
    }
}

#[async_trait]
impl Kind for SecurityGroup {
    type Cloud = Aws;

    const KIND: &'static str = "aws.security_group";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            exclusive: true,
            kops_types: &["SecurityGroup"],
            ..Self::base("ec2", Phase::Network)
        }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeVpcs"), action("ec2:DescribeSecurityGroups")],
            writes: vec![
                action("ec2:CreateSecurityGroup").creates().within(&[places::VPC]),
                action("ec2:DeleteSecurityGroup"),
                action("ec2:DescribeSecurityGroupRules").maybe(&[Deleted]),
                action("ec2:RevokeSecurityGroupIngress").within(&[places::SECURITY_GROUP]).maybe(&[Deleted]),
                action("ec2:RevokeSecurityGroupEgress").within(&[places::SECURITY_GROUP]).maybe(&[Deleted]),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_security_group",
            attributes: &[("id", Self::id), ("name", Self::name)],
            resources: |group| {
                vec![
                    group
                        .resource(&[("name", Self::name), ("description", Self::description), ("vpc_id", Self::vpc)])
                        .set("tags", group.tags()),
                ]
            },
            lookup: Some(|group, source| {
                terraform::find(group, source, "id", &[("vpc_id", Self::vpc), ("name", Self::name)])
            }),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let (groups, named) = (super::security_groups(aws, query).await?, Self::wanted(query, "id"));
        // A VPC's default group comes and goes with it.
        let listed = groups
            .iter()
            .filter(|group| group.group_name() != Some("default") || named.contains(&text(group.group_id())));
        let seen = listed.map(|group| {
            let (id, vpc, name) = (text(group.group_id()), text(group.vpc_id()), text(group.group_name()));
            let mut seen = ec2::seen(group.tags(), query, |tags| Self {
                id,
                vpc,
                name,
                description: text(group.description()),
                tags,
            });
            // The cloud controller gives its balancers' groups no tag but the cluster's.
            if seen.ownership == Ownership::Named && seen.resource.name.starts_with("k8s-") {
                seen.ownership = Ownership::Workload;
            }
            seen
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call =
            aws.ec2.create_security_group().vpc_id(&self.vpc).group_name(&self.name).description(&self.description);
        let made =
            call.tag_specifications(ec2::tagged(ResourceType::SecurityGroup, job.mark.tags(&self.tags))).send().await?;
        Ok(Self { id: ec2::new_id(made.group_id())?, ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, ownership: &Ownership) -> Outcome {
        if *ownership == Ownership::Workload {
            // Kubernetes opened the machines' groups to this one.
            let call = aws.ec2.describe_security_groups().filters(ec2::filter("ip-permission.group-id", [&self.id]));
            for group in call.into_paginator().items().send().try_collect().await? {
                rules::revoke_where(aws, &text(group.group_id()), |rule, _| rule.peer == self.id).await?;
            }
        }
        let deleted = aws.ec2.delete_security_group().group_id(&self.id).send().await.or_gone();
        if deleted.as_ref().is_err_and(|fault| fault.code == "DependencyViolation") {
            // Groups that name each other would wait for ever.
            rules::revoke_where(aws, &self.id, |rule, _| rule.peer.starts_with("sg-")).await?;
        }
        deleted
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.id, &self.tags, cluster).await
    }
}
