use crate::cloud::aws::compute::fleet;
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

fields! {
    /// An instance that Karpenter launched, from any NodePool. It goes when the cluster is deleted.
    pub struct KarpenterInstance {
        id: String => output,
        uses: Vec<String> => output refers(&["aws.vpc", "aws.subnet", "aws.security_group", "aws.instance_profile"]),
    }
}

#[async_trait]
impl Kind for KarpenterInstance {
    type Cloud = Aws;

    const KIND: &'static str = "aws.karpenter_instance";

    fn schema() -> Schema {
        Schema { role: KindRole::Workload, ..Self::base("ec2", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeInstances")],
            writes: vec![action("ec2:TerminateInstances").surely(&[Deleted])],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let instances = super::instances(aws, &query.cluster).await?;
        let seen = instances.iter().map(|instance| {
            let profile = instance.iam_instance_profile().and_then(|profile| profile.arn()?.rsplit('/').next());
            let places = [instance.vpc_id(), instance.subnet_id(), profile].into_iter().flatten();
            let uses = places.chain(super::security_groups(instance)).map(str::to_owned).collect();
            ec2::seen(instance.tags(), query, |_| Self { id: text(instance.instance_id()), uses })
        });
        Ok(seen.collect())
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        super::terminate(aws, &fleet::instances(aws, [ec2::filter("instance-id", [&self.id])]).await?).await
    }
}
