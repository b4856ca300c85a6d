use aws_sdk_ec2::types::{DomainType, ResourceType};

use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

fields! {
    /// An Elastic IP.
    pub struct Address {
        id: String => output,
        /// Names a shared address.
        public_ip: String => optional key fixed,
        interface: String => optional refers(&["aws.network_interface"]),
        tags: Tags => merged,
    }
}

#[async_trait]
impl Kind for Address {
    type Cloud = Aws;

    const KIND: &'static str = "aws.address";

    fn schema() -> Schema {
        Schema { can_release: true, exclusive: true, kops_types: &["ElasticIP"], ..Self::base("ec2", Phase::Network) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeAddresses")],
            writes: vec![
                action("ec2:AllocateAddress").creates(),
                action("ec2:AssociateAddress").surely(&[Gains(Self::interface)]),
                action("ec2:DisassociateAddress").maybe(&[Deleted]),
                action("ec2:ReleaseAddress"),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_eip",
            attributes: &[("id", Self::id), ("public_ip", Self::public_ip)],
            resources: |address| {
                let block = address.resource(&[("address", Self::public_ip), ("network_interface", Self::interface)]);
                vec![block.set("domain", "vpc").set("tags", address.tags())]
            },
            lookup: Some(|address, source| terraform::find(address, source, "id", &[("public_ip", Self::public_ip)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let (answer, ids, ips) =
            (aws.ec2.describe_addresses().send().await?, Self::wanted(query, "id"), Self::wanted(query, "public_ip"));
        let seen = answer.addresses().iter().map(|address| {
            let (id, public_ip, interface) =
                (text(address.allocation_id()), text(address.public_ip()), text(address.network_interface_id()));
            ec2::seen(address.tags(), query, |tags| Self { id, public_ip, interface, tags })
        });
        let matters = |seen: &Seen<Self>| {
            seen.ownership.concerns_cluster()
                || ids.contains(&seen.resource.id)
                || ips.contains(&seen.resource.public_ip)
        };
        Ok(seen.filter(matters).collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let tags = ec2::tagged(ResourceType::ElasticIp, job.mark.tags(&self.tags));
        let call = aws.ec2.allocate_address().domain(DomainType::Vpc).set_address(given(&self.public_ip));
        let made = call.tag_specifications(tags).send().await?;
        Ok(Self {
            id: ec2::new_id(made.allocation_id())?,
            public_ip: text(made.public_ip()),
            interface: String::new(),
            ..self.clone()
        })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if let Some(interface) = given(&self.interface).filter(|interface| *interface != old.interface) {
            aws.ec2
                .associate_address()
                .allocation_id(&old.id)
                .network_interface_id(interface)
                .allow_reassociation(true)
                .send()
                .await?;
        }
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        let Some(answer) = aws.ec2.describe_addresses().allocation_ids(&self.id).send().await.or_absent()? else {
            return Ok(());
        };
        for association in answer.addresses().iter().filter_map(|address| given(address.association_id()?)) {
            match aws.ec2.disassociate_address().association_id(association).send().await.or_gone() {
                // EC2's answer while a NAT gateway or a balancer that is being deleted still has the address.
                Err(fault) if fault.code == "AuthFailure" => return Err(Fault::not_yet("it is still in use")),
                other => other?,
            }
        }
        match aws.ec2.release_address().allocation_id(&self.id).send().await.map_err(Fault::from) {
            // For a while after a NAT gateway has gone, EC2 still ties the Elastic IP to the gateway's interface.
            // The second code says that this interface is gone, and not that the Elastic IP is.
            Err(fault) if ["AuthFailure", "InvalidNetworkInterfaceID.NotFound"].contains(&fault.code.as_str()) => {
                Err(Fault::not_yet(format!("it is still in use: {fault}")))
            }
            other => other.or_gone(),
        }
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.id, &self.tags, cluster).await
    }
}
