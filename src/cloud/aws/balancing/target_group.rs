use aws_sdk_elasticloadbalancingv2::types::{self, ProtocolEnum, TargetGroupAttribute, TargetTypeEnum};

use super::Attributes;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::{ec2, network};
use crate::cloud::non_default::{self, NonDefault};

const PRESERVE_CLIENT_IP: &str = "preserve_client_ip.enabled";
const DEREGISTRATION_DELAY: &str = "deregistration_delay.timeout_seconds";
const PROXY_PROTOCOL: &str = "proxy_protocol_v2.enabled";
/// With any other value than its default, it overrules the load balancer's setting.
const CROSS_ZONE: &str = "load_balancing.cross_zone.enabled";
const CROSS_ZONE_DEFAULT: &str = "use_load_balancer_configuration";
const TRAFFIC_PORT: &str = "traffic-port";

fields! {
    /// Instances behind a listener, checked by TCP.
    pub struct TargetGroup {
        id: String => output,
        name: String => required key replace max(32),
        vpc: String => required fixed refers(&["aws.vpc"]),
        protocol: String => required replace,
        port: i32 => required replace,
        /// While this is on, a target cannot reach itself through the balancer.
        preserve_client_ip: bool,
        /// In seconds.
        deregistration_delay: i32,
        health_interval: i32 => required,
        health_threshold: i32 => required,
        /// Without it, targets are checked on the port that they serve.
        health_port: i32,
        /// Starts each connection with a header that names the client, which the targets must expect.
        proxy_protocol: bool,
        non_default_settings: NonDefault => watched,
        tags: Tags => merged,
    }
}

fn read(group: &types::TargetGroup, attributes: &Attributes, tags: Tags) -> TargetGroup {
    let number = |value: Option<i32>| text(value.map(|value| value.to_string()));
    // prov gives both thresholds one value.
    let threshold = number(group.healthy_threshold_count);
    TargetGroup {
        id: text(group.target_group_arn()),
        name: text(group.target_group_name()),
        vpc: text(group.vpc_id()),
        protocol: text(group.protocol()),
        port: group.port.unwrap_or_default(),
        preserve_client_ip: attributes.get(PRESERVE_CLIENT_IP).is_none_or(|value| value == "true"),
        deregistration_delay: attributes.get(DEREGISTRATION_DELAY).and_then(|value| value.parse().ok()).unwrap_or(300),
        health_interval: group.health_check_interval_seconds.unwrap_or_default(),
        health_threshold: group.healthy_threshold_count.unwrap_or_default(),
        health_port: text(group.health_check_port()).parse().unwrap_or_default(),
        proxy_protocol: attributes.get(PROXY_PROTOCOL).is_some_and(|value| value == "true"),
        non_default_settings: non_default::among([
            ("HealthCheckProtocol", text(group.health_check_protocol()), "TCP"),
            ("UnhealthyThresholdCount", number(group.unhealthy_threshold_count), threshold.as_str()),
            (CROSS_ZONE, text(attributes.get(CROSS_ZONE)), CROSS_ZONE_DEFAULT),
        ]),
        tags,
    }
}

impl TargetGroup {
    fn attributes(&self) -> Vec<TargetGroupAttribute> {
        let cross_zone = self.non_default_settings.get(CROSS_ZONE).map_or(CROSS_ZONE_DEFAULT, String::as_str);
        let pairs = [
            (PRESERVE_CLIENT_IP, self.preserve_client_ip.to_string()),
            (DEREGISTRATION_DELAY, self.deregistration_delay.to_string()),
            (PROXY_PROTOCOL, self.proxy_protocol.to_string()),
            (CROSS_ZONE, cross_zone.to_owned()),
        ];
        pairs.into_iter().map(|(key, value)| TargetGroupAttribute::builder().key(key).value(value).build()).collect()
    }

    /// What ModifyTargetGroup sets.
    fn health_check(&self) -> impl PartialEq {
        let others: Vec<_> = self.non_default_settings.iter().filter(|(name, _)| *name != CROSS_ZONE).collect();
        (self.health_interval, self.health_threshold, self.health_port, others)
    }

    fn checked_port(&self) -> String {
        if self.health_port == 0 { TRAFFIC_PORT.to_owned() } else { self.health_port.to_string() }
    }
}

pub fn health_timeout(interval: i32) -> i32 {
    (interval / 2).max(2)
}

/// Sets the health check on a CreateTargetGroup or ModifyTargetGroup, whose builders have no common trait.
macro_rules! health_check {
    ($call:expr, $group:expr) => {
        $call
            .health_check_protocol(ProtocolEnum::Tcp)
            .health_check_port($group.checked_port())
            .health_check_interval_seconds($group.health_interval)
            .health_check_timeout_seconds(health_timeout($group.health_interval))
            .healthy_threshold_count($group.health_threshold)
            .unhealthy_threshold_count($group.health_threshold)
    };
}

#[async_trait]
impl Kind for TargetGroup {
    type Cloud = Aws;

    const KIND: &'static str = "aws.target_group";

    fn schema() -> Schema {
        Schema { exclusive: true, kops_types: &["TargetGroup"], ..Self::base("elasticloadbalancing", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![
                action("ec2:DescribeVpcs"),
                action("elasticloadbalancing:DescribeTargetGroups"),
                action("elasticloadbalancing:DescribeTags"),
                action("elasticloadbalancing:DescribeTargetGroupAttributes"),
            ],
            writes: vec![
                action("elasticloadbalancing:CreateTargetGroup").creates(),
                action("elasticloadbalancing:ModifyTargetGroup").surely(&[
                    Changed(Self::health_interval),
                    Changed(Self::health_threshold),
                    Changed(Self::health_port),
                    Drifted("HealthCheckProtocol"),
                    Drifted("UnhealthyThresholdCount"),
                ]),
                action("elasticloadbalancing:DeleteTargetGroup"),
                action("elasticloadbalancing:ModifyTargetGroupAttributes")
                    .surely(&[
                        Changed(Self::preserve_client_ip),
                        Changed(Self::deregistration_delay),
                        Changed(Self::proxy_protocol),
                        Drifted("load_balancing.cross_zone.enabled"),
                    ])
                    .maybe(&[Created]),
                action("elasticloadbalancing:AddTags"),
                action("elasticloadbalancing:RemoveTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_lb_target_group",
            attributes: &[("arn", Self::id)],
            resources,
            lookup: Some(|group, source| terraform::find(group, source, "arn", &[("name", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let all = async { Ok(aws.elb.describe_target_groups().into_paginator().items().send().try_collect().await?) };
        let ((mut groups, vpcs), names, arns) =
            (try_join!(all, network::vpc_ids(aws, query))?, Self::wanted(query, "name"), Self::wanted(query, "id"));
        let is_wanted = |group: &types::TargetGroup| names.contains(&text(group.target_group_name()));
        groups.retain(|group| {
            vpcs.contains(&text(group.vpc_id())) || is_wanted(group) || arns.contains(&text(group.target_group_arn()))
        });
        let attributes = try_join_all(groups.iter().map(|group| async {
            if !is_wanted(group) {
                return Ok(Attributes::new());
            }
            let answer = aws
                .elb
                .describe_target_group_attributes()
                .target_group_arn(text(group.target_group_arn()))
                .send()
                .await?;
            Outcome::Ok(answer.attributes().iter().map(|pair| (text(pair.key()), text(pair.value()))).collect())
        }));
        let (attributes, mut tags) = try_join!(
            attributes,
            super::tags(aws, groups.iter().map(|group| text(group.target_group_arn())).collect())
        )?;
        let seen = groups.iter().zip(&attributes).map(|(group, attributes)| {
            let tags = tags.remove(&text(group.target_group_arn())).unwrap_or_default();
            Seen::new(Ownership::from_tags(&tags, &query.cluster), read(group, attributes, tags))
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call =
            aws.elb.create_target_group().name(&self.name).vpc_id(&self.vpc).target_type(TargetTypeEnum::Instance);
        let call = call
            .protocol(self.protocol.as_str().into())
            .port(self.port)
            .set_tags(super::tag_list(job.mark.tags(&self.tags)));
        let made = health_check!(call, self).send().await?;
        let id = ec2::new_id(made.target_groups().first().and_then(|group| group.target_group_arn()))?;
        Ok(Self { id, preserve_client_ip: true, deregistration_delay: 300, proxy_protocol: false, ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if self.health_check() != old.health_check() {
            health_check!(aws.elb.modify_target_group().target_group_arn(&old.id), self).send().await?;
        }
        let (_, attributes) = changes(&old.attributes(), &self.attributes());
        if !attributes.is_empty() {
            aws.elb
                .modify_target_group_attributes()
                .target_group_arn(&old.id)
                .set_attributes(Some(attributes))
                .send()
                .await?;
        }
        super::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.elb.delete_target_group().target_group_arn(&self.id).send().await.or_gone()
    }
}

fn resources(group: &Subject<'_>) -> Vec<Block> {
    let interval = group.get(TargetGroup::health_interval).parse_into().unwrap_or_default();
    let check = Block::new("health_check")
        .set("protocol", "TCP")
        .set("timeout", Value::Int(health_timeout(interval).into()))
        .copy(
            &group.spec,
            &[
                ("interval", TargetGroup::health_interval),
                ("healthy_threshold", TargetGroup::health_threshold),
                ("unhealthy_threshold", TargetGroup::health_threshold),
                ("port", TargetGroup::health_port),
            ],
        );
    let block = group
        .resource(&[
            ("name", TargetGroup::name),
            ("vpc_id", TargetGroup::vpc),
            ("protocol", TargetGroup::protocol),
            ("port", TargetGroup::port),
            ("proxy_protocol_v2", TargetGroup::proxy_protocol),
        ])
        .set("deregistration_delay", group.given(TargetGroup::deregistration_delay).unwrap_or(&Value::Int(0)))
        .set("preserve_client_ip", group.has(TargetGroup::preserve_client_ip));
    vec![block.set("tags", group.tags()).nest([check])]
}
