use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::network;

fields! {
    /// prov makes none. Groups can be attached to one, and Kubernetes makes them for services.
    pub struct ClassicLoadBalancer {
        id: String => output,
        uses: Vec<String> => output refers(&["aws.vpc", "aws.subnet", "aws.security_group"]),
    }
}

#[async_trait]
impl Kind for ClassicLoadBalancer {
    type Cloud = Aws;

    const KIND: &'static str = "aws.classic_load_balancer";

    fn schema() -> Schema {
        Schema {
            role: KindRole::Workload,
            kops_types: &["ClassicLoadBalancer"],
            ..Self::base("elasticloadbalancing", Phase::Cluster)
        }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![
                action("ec2:DescribeVpcs"),
                action("elasticloadbalancing:DescribeLoadBalancers"),
                action("elasticloadbalancing:DescribeTags"),
            ],
            writes: vec![action("elasticloadbalancing:DeleteLoadBalancer").surely(&[Deleted])],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping::EMPTY)
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let all = async {
            Ok(aws.classic_elb.describe_load_balancers().into_paginator().items().send().try_collect().await?)
        };
        let ((all, vpcs), names) = (try_join!(all, network::vpc_ids(aws, query))?, Self::wanted(query, "id"));
        let near = all.iter().filter(|balancer| {
            vpcs.contains(&text(balancer.vpc_id())) || names.contains(&text(balancer.load_balancer_name()))
        });
        let near: Vec<Self> = near
            .map(|balancer| Self {
                id: text(balancer.load_balancer_name()),
                uses: [balancer.vpc_id.as_slice(), balancer.subnets(), balancer.security_groups()].concat(),
            })
            .collect();
        let describe = |some: &[Self]| {
            aws.classic_elb
                .describe_tags()
                .set_load_balancer_names(Some(some.iter().map(|one| one.id.clone()).collect()))
                .send()
        };
        let answers = try_join_all(near.chunks(super::TAGS_PER_CALL).map(describe)).await?;
        let seen = near.into_iter().map(|balancer| {
            let described = answers
                .iter()
                .flat_map(|answer| answer.tag_descriptions())
                .filter(|one| one.load_balancer_name() == Some(&balancer.id));
            let tags = described.flat_map(|one| one.tags()).map(|tag| (tag.key.clone(), text(tag.value()))).collect();
            Seen::new(Ownership::from_tags(&tags, &query.cluster), balancer)
        });
        Ok(seen.collect())
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.classic_elb.delete_load_balancer().load_balancer_name(&self.id).send().await.or_gone()
    }
}
