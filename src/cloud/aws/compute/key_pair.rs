use aws_sdk_ec2::primitives::Blob;
use aws_sdk_ec2::types::ResourceType;

use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;

fields! {
    pub struct KeyPair {
        /// Its name, by which templates refer to it.
        id: String => output,
        name: String => required key replace max(255),
        /// A key pair cannot change, so models put a hash of the key into the name.
        public_key: String => required unread,
        tags: Tags => merged,
        pair_id: String => output,
    }
}

#[async_trait]
impl Kind for KeyPair {
    type Cloud = Aws;

    const KIND: &'static str = "aws.key_pair";

    fn schema() -> Schema {
        Schema { can_release: true, kops_types: &["SSHKey"], ..Self::base("ec2", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeKeyPairs")],
            writes: vec![
                action("ec2:ImportKeyPair").creates(),
                action("ec2:DeleteKeyPair"),
                action("ec2:CreateTags"),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_key_pair",
            attributes: &[("key_name", Self::id), ("key_name", Self::name)],
            resources: |pair| {
                vec![
                    pair.resource(&[("key_name", Self::name), ("public_key", Self::public_key)])
                        .set("tags", pair.tags()),
                ]
            },
            lookup: Some(|pair, source| terraform::find(pair, source, "key_name", &[("key_name", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let (answer, names) = (aws.ec2.describe_key_pairs().send().await?, Self::wanted(query, "name"));
        let seen = answer.key_pairs().iter().map(|pair| {
            let (name, pair_id) = (text(pair.key_name()), text(pair.key_pair_id()));
            ec2::seen(pair.tags(), query, |tags| Self {
                id: name.clone(),
                name,
                public_key: String::new(),
                tags,
                pair_id,
            })
        });
        Ok(seen.filter(|seen| seen.ownership.concerns_cluster() || names.contains(&seen.resource.name)).collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call =
            aws.ec2.import_key_pair().key_name(&self.name).public_key_material(Blob::new(self.public_key.clone()));
        let made =
            call.tag_specifications(ec2::tagged(ResourceType::KeyPair, job.mark.tags(&self.tags))).send().await?;
        Ok(Self { id: self.name.clone(), pair_id: text(made.key_pair_id()), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        ec2::retag(aws, &old.pair_id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.ec2.delete_key_pair().key_name(&self.name).send().await.or_gone()
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.pair_id, &self.tags, cluster).await
    }
}
