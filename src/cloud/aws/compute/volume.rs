use aws_sdk_ec2::types::{
    self, EbsInstanceBlockDeviceSpecification, Filter, InstanceBlockDeviceMappingSpecification, ResourceType,
    VolumeState,
};

use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault};
use crate::resource::{Remains, cluster_tag};

/// EC2 returns a key's ARN however the key was named, so the name that was asked for is kept in a tag.
pub const KEY_TAG: &str = "prov/kms-key";

fields! {
    pub struct Volume {
        // The state store notes an own resource's locator unless that starts with an id. With the zone first, it notes
        // the id too, which tells a volume that has lost all its tags from one that is gone.
        zone: String => required locator replace,
        id: String => output locator,
        /// In GiB.
        size: i32 => required grow,
        volume_type: String => required,
        iops: Option<i32> => optional,
        throughput: Option<i32> => optional,
        /// When left out, the account's default decides.
        encrypted: Option<bool> => optional replace,
        kms_key: String => replace refers(&["aws.kms_key"]),
        non_default_settings: NonDefault => watched,
        tags: Tags => merged,
        instance: String => output,
        device: String => output,
    }
}

async fn describe(aws: &Aws, filter: Filter) -> Outcome<Vec<types::Volume>> {
    let call = aws.ec2.describe_volumes().filters(filter).max_results(ec2::PAGE);
    Ok(call.into_paginator().items().send().try_collect().await?)
}

/// A volume without the cluster's tag was listed for its `Name` or its id. It may be a copy that someone has set aside
/// by taking that tag off, so its other tags do not settle whose it is.
fn ownership(volume: &Volume, query: &Query) -> Ownership {
    let (tags, cluster) = (&volume.tags, &query.cluster);
    let is_noted = query
        .wanted(Volume::KIND)
        .iter()
        .any(|task| !task.shared && crate::value::field(&task.values, "id").as_str() == Some(&volume.id));
    let has_cluster_tag = tags.get(&cluster_tag(cluster)).is_some_and(|value| value == "owned");
    let otherwise = match Ownership::from_tags(tags, cluster) {
        Ownership::OtherCluster => return Ownership::OtherCluster,
        _ if !has_cluster_tag => Ownership::Unmarked,
        Ownership::Damaged(remains) => *remains.otherwise,
        Ownership::Named => Ownership::Named,
        plain => return plain,
    };
    Ownership::Damaged(Remains { is_noted, ..Remains::from_tags(tags, cluster, otherwise) })
}

fn read(volume: &types::Volume, query: &Query) -> Option<Seen<Volume>> {
    let attachment = volume.attachments().first();
    let goes_with_instance = attachment.is_some_and(|link| link.delete_on_termination == Some(true));
    if volume.state() == Some(&VolumeState::Deleted) {
        return None;
    }
    let mut seen = ec2::seen(volume.tags(), query, |tags| Volume {
        id: text(volume.volume_id()),
        zone: text(volume.availability_zone()),
        size: volume.size.unwrap_or_default(),
        volume_type: text(volume.volume_type()),
        iops: volume.iops,
        throughput: volume.throughput,
        encrypted: Some(volume.encrypted == Some(true)),
        kms_key: text(tags.get(KEY_TAG)),
        non_default_settings: non_default::among([("DeleteOnTermination", goes_with_instance.to_string(), "false")]),
        tags,
        instance: text(attachment.and_then(|link| link.instance_id())),
        device: text(attachment.and_then(|link| link.device())),
    });
    seen.ownership = ownership(&seen.resource, query);
    // An instance's own disks go with it. A task's volume that would do so has drifted, and its data is at stake.
    if goes_with_instance && seen.ownership.mark().is_none() {
        return None;
    }
    seen.status = match volume.state() {
        Some(VolumeState::Deleting) => Status::Deleting,
        Some(VolumeState::Error) => Status::Failed("EC2 reports an error".into()),
        Some(VolumeState::Creating) => Status::Pending("the volume is being made".into()),
        _ => Status::Ready,
    };
    Some(seen)
}

#[async_trait]
impl Kind for Volume {
    type Cloud = Aws;

    const KIND: &'static str = "aws.volume";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            holds_data: true,
            exclusive: true,
            // EC2 accepts a key that it cannot use, and drops the volume later.
            slow: |spec| spec.contains_key("kms_key"),
            kops_types: &["EBSVolume"],
            ..Self::base("ec2", Phase::Cluster)
        }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeVolumes")],
            writes: vec![
                action("ec2:CreateVolume").creates(),
                action("ec2:ModifyVolume").surely(&[
                    Changed(Self::size),
                    Changed(Self::volume_type),
                    Changed(Self::iops),
                    Changed(Self::throughput),
                ]),
                action("ec2:ModifyInstanceAttribute").surely(&[Reset]),
                action("ec2:DeleteVolume"),
                action("ec2:CreateTags").rarely_scoped(volumes_that_lost_tags),
                action("ec2:DeleteTags"),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_ebs_volume",
            attributes: &[("id", Self::id), ("availability_zone", Self::zone)],
            resources: |disk| {
                let mut tags = disk.tags();
                tags.extend(disk.given(Self::kms_key).map(|key| (KEY_TAG.to_owned(), key.to_string())));
                let block = disk.resource(&[
                    ("availability_zone", Self::zone),
                    ("size", Self::size),
                    ("type", Self::volume_type),
                    ("iops", Self::iops),
                    ("throughput", Self::throughput),
                    ("encrypted", Self::encrypted),
                ]);
                vec![block.set("kms_key_id", terraform::key_arn(disk, disk.get(Self::kms_key))).set("tags", tags)]
            },
            lookup: Some(|disk, source| terraform::filtered(disk, source, "volume-id")),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut volumes = describe(aws, ec2::named(query)).await?;
        let mut searches = ec2::missing_names(query, Self::KIND, volumes.iter().map(|volume| ec2::tags(volume.tags())));
        let mut missing_ids = Self::wanted(query, "id");
        volumes.iter().for_each(|volume| _ = missing_ids.remove(&text(volume.volume_id())));
        searches.extend(Vec::from_iter(missing_ids).chunks(ec2::FILTER_LIMIT).map(|ids| ec2::filter("volume-id", ids)));
        volumes.extend(try_join_all(searches.into_iter().map(|filter| describe(aws, filter))).await?.concat());
        volumes.sort_by_key(|volume| text(volume.volume_id()));
        volumes.dedup_by_key(|volume| text(volume.volume_id()));
        Ok(volumes.iter().filter_map(|volume| read(volume, query)).collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let mut tags = job.mark.tags(&self.tags);
        tags.extend(given(&self.kms_key).map(|key| (KEY_TAG.to_owned(), key)));
        let call = aws.ec2.create_volume().client_token(job.token).availability_zone(&self.zone).size(self.size);
        let call =
            call.volume_type(self.volume_type.as_str().into()).set_iops(self.iops).set_throughput(self.throughput);
        let call = call.set_encrypted(self.encrypted).set_kms_key_id(given(&self.kms_key));
        let made = call.tag_specifications(ec2::tagged(ResourceType::Volume, tags)).send().await?;
        Ok(Self { id: ec2::new_id(made.volume_id())?, ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if !old.non_default_settings.is_empty() {
            let kept = EbsInstanceBlockDeviceSpecification::builder().volume_id(&old.id).delete_on_termination(false);
            let mapping = InstanceBlockDeviceMappingSpecification::builder().device_name(&old.device).ebs(kept.build());
            let call = aws.ec2.modify_instance_attribute().instance_id(&old.instance);
            call.block_device_mappings(mapping.build()).send().await?;
        }
        let speeds = (self.iops.or(old.iops), self.throughput.or(old.throughput));
        // Someone may have grown it by hand, and it cannot shrink.
        let size = self.size.max(old.size);
        if (size, &self.volume_type, speeds) != (old.size, &old.volume_type, (old.iops, old.throughput)) {
            let call =
                aws.ec2.modify_volume().volume_id(&old.id).size(size).volume_type(self.volume_type.as_str().into());
            call.set_iops(self.iops).set_throughput(self.throughput).send().await?;
        }
        ec2::retag(aws, &old.id, &old.tags, &self.tags, job).await
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.ec2.delete_volume().volume_id(&self.id).send().await.or_gone()
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        ec2::release(aws, &self.id, &self.tags, cluster).await
    }
}

/// A volume that has lost the cluster's tag gets it back.
fn volumes_that_lost_tags(needs: &Needs, _: &Duty, _: &Action) -> Vec<Scope> {
    let scope = Scope::on([needs.arn("ec2", "volume/*")]);
    Vec::from_iter(
        scope.map(|scope| scope.and("StringEquals", "aws:ResourceTag/KubernetesCluster", needs.cluster.as_str())),
    )
}
