use aws_sdk_ec2::types::{NetworkInterfaceAttachmentChanges, ResourceType};

use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};

fields! {
    /// An interface that outlives the machines that it is attached to.
    pub struct NetworkInterface {
        id: String => output,
        subnet: String => required replace refers(&["aws.subnet"]),
        security_groups: Vec<String> => required set refers(&["aws.security_group"]),
        non_default_settings: NonDefault => watched,
        tags: Tags => merged,
        private_ip: String => output,
        instance: String => output,
        attachment: String => output,
    }
}

#[async_trait]
impl Kind for NetworkInterface {
    type Cloud = Aws;

    const KIND: &'static str = "aws.network_interface";

    fn schema() -> Schema {
        Schema { exclusive: true, ..Self::base("ec2", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeNetworkInterfaces")],
            writes: vec![
                action("ec2:CreateNetworkInterface").creates().within(&[places::SUBNET, places::SECURITY_GROUP]),
                action("ec2:ModifyNetworkInterfaceAttribute")
                    .within(&[places::SECURITY_GROUP])
                    .surely(&[Changed(Self::security_groups), Reset]),
                action("ec2:DeleteNetworkInterface"),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_network_interface",
            attributes: &[("id", Self::id), ("private_ip", Self::private_ip)],
            resources: |interface| {
                vec![
                    interface
                        .resource(&[("subnet_id", Self::subnet), ("security_groups", Self::security_groups)])
                        .set("tags", interface.tags()),
                ]
            },
            lookup: Some(|interface, source| terraform::filtered(interface, source, "network-interface-id")),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let describe = |filter| {
            let call = aws.ec2.describe_network_interfaces().filters(filter).max_results(ec2::PAGE);
            call.into_paginator().items().send().try_collect()
        };
        let mut interfaces = describe(ec2::named(query)).await?;
        let tags = interfaces.iter().map(|interface| ec2::tags(interface.tag_set()));
        for filter in ec2::missing_names(query, Self::KIND, tags) {
            interfaces.extend(describe(filter).await?);
        }
        interfaces.sort_by_key(|interface| text(interface.network_interface_id()));
        interfaces.dedup_by_key(|interface| text(interface.network_interface_id()));
        let seen = interfaces.iter().filter_map(|interface| {
            let goes_with_machine = interface.attachment().is_some_and(|link| link.delete_on_termination == Some(true));
            let mut seen = ec2::seen(interface.tag_set(), query, |tags| Self {
                id: text(interface.network_interface_id()),
                subnet: text(interface.subnet_id()),
                security_groups: interface.groups().iter().map(|group| text(group.group_id())).collect(),
                non_default_settings: non_default::among([(
                    "DeleteOnTermination",
                    goes_with_machine.to_string(),
                    "false",
                )]),
                tags,
                private_ip: text(interface.private_ip_address()),
                instance: text(interface.attachment().and_then(|link| link.instance_id())),
                attachment: text(interface.attachment().and_then(|link| link.attachment_id())),
            });
            // Only a pod network makes interfaces that have the cluster's name and none of prov's ownership tags.
            match &mut seen.ownership {
                Ownership::Named => seen.ownership = Ownership::Workload,
                Ownership::Damaged(remains) if *remains.otherwise == Ownership::Named => {
                    *remains.otherwise = Ownership::Workload;
                }
                Ownership::Unmarked | Ownership::OtherCluster => return None,
                _ => {}
            }
            (seen.ownership.mark().is_some() || !goes_with_machine).then_some(seen)
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call = aws.ec2.create_network_interface().client_token(job.token).subnet_id(&self.subnet);
        let tags = ec2::tagged(ResourceType::NetworkInterface, job.mark.tags(&self.tags));
        let made = call
            .set_groups(Some(self.security_groups.clone()))
            .tag_specifications(tags)
            .send()
            .await?
            .network_interface;
        let id = ec2::new_id(made.as_ref().and_then(|interface| interface.network_interface_id()))?;
        Ok(Self { id, private_ip: text(made.and_then(|interface| interface.private_ip_address)), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if changes(&old.security_groups, &self.security_groups) != Default::default() {
            let call = aws.ec2.modify_network_interface_attribute().network_interface_id(&old.id);
            call.set_groups(Some(self.security_groups.clone())).send().await?;
        }
        if !old.non_default_settings.is_empty() {
            let kept = NetworkInterfaceAttachmentChanges::builder().attachment_id(&old.attachment);
            let call = aws.ec2.modify_network_interface_attribute().network_interface_id(&old.id);
            call.attachment(kept.delete_on_termination(false).build()).send().await?;
        }
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        match aws.ec2.delete_network_interface().network_interface_id(&self.id).send().await.or_gone() {
            Err(fault) if fault.code == "InvalidParameterValue" && fault.message.contains("in use") => {
                Err(Fault::not_yet(fault.message))
            }
            other => other,
        }
    }
}
