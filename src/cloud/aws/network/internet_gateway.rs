use aws_sdk_ec2::types::ResourceType;

use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

fields! {
    pub struct InternetGateway {
        id: String => output,
        vpc: String => required key refers(&["aws.vpc"]),
        tags: Tags => merged,
    }
}

impl InternetGateway {
    async fn detach(&self, aws: &Aws) -> Outcome {
        let Some(vpc) = given(&self.vpc) else { return Ok(()) };
        let call = aws.ec2.detach_internet_gateway().internet_gateway_id(&self.id).vpc_id(vpc);
        call.send().await.or_already("Gateway.NotAttached").or_gone()
    }
}

#[async_trait]
impl Kind for InternetGateway {
    type Cloud = Aws;

    const KIND: &'static str = "aws.internet_gateway";

    fn schema() -> Schema {
        Schema { can_release: true, kops_types: &["InternetGateway"], ..Self::base("ec2", Phase::Network) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeVpcs"), action("ec2:DescribeInternetGateways")],
            writes: vec![
                action("ec2:CreateInternetGateway").creates(),
                action("ec2:AttachInternetGateway").surely(&[Gains(Self::vpc)]),
                action("ec2:DetachInternetGateway").surely(&[Replaced(Self::vpc), Held(Self::vpc)]),
                action("ec2:DeleteInternetGateway"),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_internet_gateway",
            attributes: &[("id", Self::id)],
            resources: |gateway| vec![gateway.resource(&[("vpc_id", Self::vpc)]).set("tags", gateway.tags())],
            lookup: Some(|gateway, source| match gateway.id() {
                Value::Null => source.nest([terraform::filter("attachment.vpc-id", gateway.get(Self::vpc))]),
                id => source.set("internet_gateway_id", id),
            }),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let all =
            async { Ok(aws.ec2.describe_internet_gateways().into_paginator().items().send().try_collect().await?) };
        let (gateways, vpcs) = try_join!(all, super::vpc_ids(aws, query))?;
        let seen = gateways.iter().map(|gateway| {
            let vpc = text(gateway.attachments().first().and_then(|attachment| attachment.vpc_id()));
            ec2::seen(gateway.tags(), query, |tags| Self { id: text(gateway.internet_gateway_id()), vpc, tags })
        });
        Ok(seen.filter(|seen| seen.ownership.concerns_cluster() || vpcs.contains(&seen.resource.vpc)).collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let tags = ec2::tagged(ResourceType::InternetGateway, job.mark.tags(&self.tags));
        let made = aws.ec2.create_internet_gateway().tag_specifications(tags).send().await?;
        let id = ec2::new_id(made.internet_gateway().and_then(|gateway| gateway.internet_gateway_id()))?;
        Ok(Self { id, vpc: String::new(), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if self.vpc != old.vpc {
            old.detach(aws).await?;
            aws.ec2.attach_internet_gateway().internet_gateway_id(&old.id).vpc_id(&self.vpc).send().await?;
        }
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        self.detach(aws).await?;
        aws.ec2.delete_internet_gateway().internet_gateway_id(&self.id).send().await.or_gone()
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.id, &self.tags, cluster).await
    }
}
