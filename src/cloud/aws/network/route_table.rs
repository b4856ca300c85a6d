use aws_sdk_ec2::types::{self, ResourceType};

use super::routes::{self, Routes};
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

fields! {
    pub struct RouteTable {
        id: String => output,
        vpc: String => required fixed refers(&["aws.vpc"]),
        tags: Tags => merged,
    }
}

/// A VPC's main table comes and goes with it.
pub(super) fn is_main(table: &types::RouteTable) -> bool {
    table.associations().iter().any(|link| link.main == Some(true))
}

#[async_trait]
impl Kind for RouteTable {
    type Cloud = Aws;

    const KIND: &'static str = "aws.route_table";

    fn schema() -> Schema {
        Schema { can_release: true, exclusive: true, kops_types: &["RouteTable"], ..Self::base("ec2", Phase::Network) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeVpcs"), action("ec2:DescribeRouteTables")],
            writes: vec![
                action("ec2:CreateRouteTable").creates().within(&[places::VPC]),
                action("ec2:DisassociateRouteTable").maybe(&[Deleted]),
                action("ec2:DeleteRouteTable"),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_route_table",
            attributes: &[("id", Self::id)],
            resources: |table| {
                let mut tags = table.tags();
                tags.extend(table.parts(Routes::KIND).iter().map(|(_, mark)| (routes::CLAIM.to_owned(), mark.claim())));
                vec![table.resource(&[("vpc_id", Self::vpc)]).set("tags", tags)]
            },
            lookup: Some(|table, source| terraform::find(table, source, "route_table_id", &[])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let (tables, named) = (super::route_tables(aws, query).await?, Self::wanted(query, "id"));
        let listed = tables.iter().filter(|table| !is_main(table) || named.contains(&text(table.route_table_id())));
        Ok(listed
            .map(|table| {
                ec2::seen(table.tags(), query, |tags| Self {
                    id: text(table.route_table_id()),
                    vpc: text(table.vpc_id()),
                    tags,
                })
            })
            .collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let tags = ec2::tagged(ResourceType::RouteTable, job.mark.tags(&self.tags));
        let made = aws
            .ec2
            .create_route_table()
            .vpc_id(&self.vpc)
            .client_token(job.token)
            .tag_specifications(tags)
            .send()
            .await?;
        Ok(Self { id: ec2::new_id(made.route_table().and_then(|table| table.route_table_id()))?, ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    /// The plan has seen to it that no subnet needs the table. What is still associated is a gateway, or gone.
    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        let Some(answer) = aws.ec2.describe_route_tables().route_table_ids(&self.id).send().await.or_absent()? else {
            return Ok(());
        };
        for link in answer.route_tables().iter().flat_map(|table| table.associations()) {
            aws.ec2
                .disassociate_route_table()
                .association_id(text(link.route_table_association_id()))
                .send()
                .await
                .or_gone()?;
        }
        aws.ec2.delete_route_table().route_table_id(&self.id).send().await.or_gone()
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.id, &self.tags, cluster).await
    }
}
