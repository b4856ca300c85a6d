use std::collections::BTreeSet;

use aws_sdk_route53::types::{ChangeAction, Vpc};

use super::{Named, change, claim_set, hosted_zone, plain};
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::network;

fields! {
    /// Lets a VPC see a private hosted zone. Its claim is to the name `<vpc id>.<zone>`.
    pub struct ZoneAssociation {
        id: String => output,
        zone: String => required key locator replace,
        vpc: String => required key replace refers(&["aws.vpc"]),
    }
}

/// The zone's name and its VPCs.
async fn describe(aws: &Aws, zone: &str) -> Outcome<(String, Vec<String>)> {
    let answer = aws.route53.get_hosted_zone().id(zone).send().await?;
    Ok((
        text(answer.hosted_zone().map(|zone| plain(&zone.name))),
        answer.vpcs().iter().map(|vpc| text(vpc.vpc_id())).collect(),
    ))
}

impl ZoneAssociation {
    fn vpc(&self, aws: &Aws) -> Vpc {
        Vpc::builder().vpc_id(&self.vpc).vpc_region(aws.region().into()).build()
    }

    async fn remove_claim(&self, aws: &Aws, zone_name: &str) -> Outcome {
        let claim = Named::read(aws, &self.zone, &format!("{}.{zone_name}", self.vpc)).await?.claim;
        change(aws, &self.zone, claim.map(|set| (ChangeAction::Delete, set))).await
    }
}

#[async_trait]
impl Kind for ZoneAssociation {
    const KIND: &'static str = "aws.zone_association";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            marking: Marking::Claim,
            kops_types: &["DNSZone"],
            read_actions: &[
                "ec2:DescribeVpcs",
                "route53:ListHostedZones",
                "route53:GetHostedZone",
                "route53:ListResourceRecordSets",
            ],
            write_actions: &[
                "route53:AssociateVPCWithHostedZone",
                "route53:DisassociateVPCFromHostedZone",
                "route53:ChangeResourceRecordSets",
            ],
            ..Self::base("route53", Phase::Cluster)
        }
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        if query.wanted(Self::KIND).is_empty() {
            return Ok(Vec::new());
        }
        let (chosen, vpcs) = try_join!(hosted_zone::chosen(aws, query), network::vpc_ids(aws, query))?;
        let private = chosen.iter().filter(|zone| zone.private).map(|zone| zone.id.clone());
        let mut seen = Vec::new();
        for zone in private.chain(Self::wanted(query, "zone")).collect::<BTreeSet<_>>() {
            let Some((name, associated)) = describe(aws, &zone).await.or_absent()? else { continue };
            for vpc in &vpcs {
                let named = Named::read(aws, &zone, &format!("{vpc}.{name}")).await?;
                let association = Seen::new(
                    named.ownership(&query.cluster),
                    Self { id: format!("{zone}/{vpc}"), zone: zone.clone(), vpc: vpc.clone() },
                );
                if associated.contains(vpc) {
                    seen.push(association);
                } else if named.claim.is_some() {
                    seen.push(association.with_status(Status::Failed("it is claimed, but not made".into())));
                }
            }
        }
        Ok(seen)
    }

    /// The claim goes first, so that the association is never there without an owner.
    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        self.update(aws, self, job).await?;
        aws.route53.associate_vpc_with_hosted_zone().hosted_zone_id(&self.zone).vpc(self.vpc(aws)).send().await?;
        Ok(Self { id: format!("{}/{}", self.zone, self.vpc), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, _: &Self, job: &Job<'_>) -> Outcome {
        let (name, _) = describe(aws, &self.zone).await?;
        change(
            aws,
            &self.zone,
            [(ChangeAction::Upsert, claim_set(&format!("{}.{name}", self.vpc), &job.mark.claim())?)],
        )
        .await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        let Some((name, associated)) = describe(aws, &self.zone).await.or_absent()? else { return Ok(()) };
        // A private zone must keep one VPC. If this is the last, the association ends with the VPC.
        if associated.contains(&self.vpc) && associated.len() > 1 {
            aws.route53
                .disassociate_vpc_from_hosted_zone()
                .hosted_zone_id(&self.zone)
                .vpc(self.vpc(aws))
                .send()
                .await
                .or_gone()?;
        }
        self.remove_claim(aws, &name).await
    }

    async fn restore(&self, aws: &Aws, _: &Self, job: &Job<'_>) -> Outcome {
        self.release(aws, &job.mark.cluster).await
    }

    async fn release(&self, aws: &Aws, _: &str) -> Outcome {
        let Some((name, _)) = describe(aws, &self.zone).await.or_absent()? else { return Ok(()) };
        self.remove_claim(aws, &name).await
    }
}
