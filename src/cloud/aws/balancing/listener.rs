use aws_sdk_elasticloadbalancingv2::types::{self, Action, ActionTypeEnum, Certificate, ProtocolEnum};

use super::load_balancer::LoadBalancer;
use crate::cloud::aws::compute::fleet::CLUSTER_ID_TAG;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::{ec2, network};
use crate::cloud::non_default::{self, NonDefault};
use crate::resource::Found;
use crate::value::{Map, field};

const NO_ALPN_POLICY: &str = "None";

fields! {
    pub struct Listener {
        id: String => output,
        load_balancer: String => required key replace refers(&["aws.load_balancer"]),
        port: i32 => required key replace,
        target_group: String => required refers(&["aws.target_group"]),
        /// With one, the listener ends TLS. Without, it passes TCP through.
        certificate: String,
        tls_policy: String => optional,
        non_default_settings: NonDefault => watched,
        tags: Tags => merged,
    }
}

fn read(listener: &types::Listener, tags: Tags) -> Listener {
    Listener {
        id: text(listener.listener_arn()),
        load_balancer: text(listener.load_balancer_arn()),
        port: listener.port.unwrap_or_default(),
        target_group: text(listener.default_actions().first().and_then(|action| action.target_group_arn())),
        certificate: text(listener.certificates().first().and_then(|certificate| certificate.certificate_arn())),
        tls_policy: text(listener.ssl_policy()),
        non_default_settings: non_default::among([("AlpnPolicy", listener.alpn_policy().join(","), NO_ALPN_POLICY)]),
        tags,
    }
}

/// A target group serves one load balancer, so a listener that moves to another must be deleted first. A listener that
/// someone else added does not count, because it goes with its load balancer.
fn holds_target_group(new: &Map, old: &Map) -> bool {
    let is_from_prov = field(old, "tags").as_map().is_some_and(|tags| tags.contains_key(CLUSTER_ID_TAG));
    is_from_prov
        && field(new, "target_group") == field(old, "target_group")
        && field(new, "load_balancer") != field(old, "load_balancer")
}

/// The ARNs of the load balancers that tasks name, and of those that the cluster has under an earlier name.
async fn own_balancers(aws: &Aws, query: &Query) -> Outcome<Vec<String>> {
    let names = LoadBalancer::wanted(query, "name");
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let (balancers, vpcs) = try_join!(super::balancers(aws, query), network::vpc_ids(aws, query))?;
    let mut own = Vec::new();
    let mut neighbours = Vec::new();
    for balancer in balancers.iter() {
        if names.contains(&text(balancer.load_balancer_name())) {
            own.push(text(balancer.load_balancer_arn()));
        } else if vpcs.contains(&text(balancer.vpc_id())) {
            neighbours.push(text(balancer.load_balancer_arn()));
        }
    }
    for (arn, tags) in super::tags(aws, neighbours).await? {
        if Ownership::from_tags(&tags, &query.cluster).mark().is_some() {
            own.push(arn);
        }
    }
    Ok(own)
}

impl Listener {
    fn protocol(&self) -> ProtocolEnum {
        if self.certificate.is_empty() { ProtocolEnum::Tcp } else { ProtocolEnum::Tls }
    }
}

/// Sets what CreateListener and ModifyListener share; their builders have no common trait.
macro_rules! configure {
    ($call:expr, $listener:expr) => {
        $call
            .port($listener.port)
            .set_certificates(
                given(&$listener.certificate).map(|arn| vec![Certificate::builder().certificate_arn(arn).build()]),
            )
            .set_ssl_policy(given(&$listener.tls_policy))
            .default_actions(
                Action::builder().r#type(ActionTypeEnum::Forward).target_group_arn(&$listener.target_group).build(),
            )
    };
}

#[async_trait]
impl Kind for Listener {
    type Cloud = Aws;

    const KIND: &'static str = "aws.listener";

    fn schema() -> Schema {
        Schema {
            parent: Some("load_balancer"),
            overlaps: Some(holds_target_group),
            kops_types: &["NetworkLoadBalancerListener"],
            ..Self::base("elasticloadbalancing", Phase::Cluster)
        }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![
                action("ec2:DescribeVpcs"),
                action("elasticloadbalancing:DescribeLoadBalancers"),
                action("elasticloadbalancing:DescribeListeners"),
                action("elasticloadbalancing:DescribeTags"),
            ],
            writes: vec![
                action("elasticloadbalancing:CreateListener").creates(),
                action("elasticloadbalancing:ModifyListener").surely(&[
                    Changed(Self::target_group),
                    Changed(Self::certificate),
                    Changed(Self::tls_policy),
                    Reset,
                ]),
                action("elasticloadbalancing:DeleteListener"),
                action("elasticloadbalancing:AddTags"),
                action("elasticloadbalancing:RemoveTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_lb_listener",
            attributes: &[("arn", Self::id)],
            resources: |listener| {
                let protocol = if listener.get(Self::certificate).is_empty() { "TCP" } else { "TLS" };
                let action = Block::new("default_action").set("type", "forward");
                let block = listener.resource(&[
                    ("load_balancer_arn", Self::load_balancer),
                    ("port", Self::port),
                    ("certificate_arn", Self::certificate),
                    ("ssl_policy", Self::tls_policy),
                ]);
                let block = block.set("protocol", protocol).set("tags", listener.tags());
                vec![block.nest([action.copy(&listener.spec, &[("target_group_arn", Self::target_group)])])]
            },
            lookup: Some(|listener, source| {
                terraform::find(
                    listener,
                    source,
                    "arn",
                    &[("load_balancer_arn", Self::load_balancer), ("port", Self::port)],
                )
            }),
            ..Mapping::EMPTY
        })
    }

    /// Only the listeners of the cluster's load balancers and of those that tasks name. Any other goes with its own.
    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut arns = Self::wanted(query, "load_balancer");
        arns.extend(own_balancers(aws, query).await?);
        let of_balancer = async |arn: String| {
            aws.elb
                .describe_listeners()
                .load_balancer_arn(arn)
                .into_paginator()
                .items()
                .send()
                .try_collect()
                .await
                .or_absent()
        };
        let listeners: Vec<_> =
            try_join_all(arns.into_iter().map(of_balancer)).await?.into_iter().flatten().flatten().collect();
        let mut tags =
            super::tags(aws, listeners.iter().map(|listener| text(listener.listener_arn())).collect()).await?;
        let seen = listeners.iter().map(|listener| {
            let tags = tags.remove(&text(listener.listener_arn())).unwrap_or_default();
            Seen::new(Ownership::from_tags(&tags, &query.cluster), read(listener, tags))
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call = aws
            .elb
            .create_listener()
            .load_balancer_arn(&self.load_balancer)
            .set_tags(super::tag_list(job.mark.tags(&self.tags)));
        let made = configure!(call, self).protocol(self.protocol()).send().await?;
        Ok(Self {
            id: ec2::new_id(made.listeners().first().and_then(|listener| listener.listener_arn()))?,
            ..self.clone()
        })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        let has_new_policy = !self.tls_policy.is_empty() && self.tls_policy != old.tls_policy;
        let has_new_route = (&self.target_group, &self.certificate) != (&old.target_group, &old.certificate);
        let has_drifted = !old.non_default_settings.is_empty();
        if has_new_route || has_new_policy || has_drifted {
            let protocol = Some(self.protocol()).filter(|protocol| *protocol != old.protocol());
            // Only a listener that ends TLS takes an ALPN policy.
            let alpn_policy = (has_drifted && !self.certificate.is_empty()).then(|| vec![NO_ALPN_POLICY.to_owned()]);
            let call = configure!(aws.elb.modify_listener().listener_arn(&old.id), self);
            call.set_protocol(protocol).set_alpn_policy(alpn_policy).send().await?;
        }
        super::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.elb.delete_listener().listener_arn(&self.id).send().await.or_gone()
    }

    async fn inspect(_: &Aws, _: &Query, found: &mut Found) -> Outcome {
        let mut what = format!("listener on port {}", Self::port.of(&found.values));
        // A target group's ARN ends in its name and its id.
        if let Some(name) = Self::target_group.of(&found.values).as_str().and_then(|arn| arn.rsplit('/').nth(1)) {
            what.push_str(&format!(" to target group {name}"));
        }
        found.set_additions(&[Addition::whole(&what)]);
        Ok(())
    }
}
