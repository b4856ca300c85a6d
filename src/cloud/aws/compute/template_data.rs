//! A launch template's version, to and from the SDK's types.

use std::io::{Read, Write};

use aws_sdk_ec2::types::{
    CreditSpecificationRequest, LaunchTemplateBlockDeviceMapping, LaunchTemplateBlockDeviceMappingRequest,
    LaunchTemplateEbsBlockDeviceRequest, LaunchTemplateIamInstanceProfileSpecificationRequest,
    LaunchTemplateInstanceMarketOptionsRequest, LaunchTemplateInstanceMetadataEndpointState as Endpoint,
    LaunchTemplateInstanceMetadataOptionsRequest, LaunchTemplateInstanceNetworkInterfaceSpecificationRequest,
    LaunchTemplatePlacementRequest, LaunchTemplateSpotMarketOptionsRequest, LaunchTemplateTagSpecificationRequest,
    LaunchTemplatesMonitoringRequest, MarketType, RequestLaunchTemplateData, ResourceType, ResponseLaunchTemplateData,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::launch_template::{Disk, LaunchTemplate};
use super::stamp;
use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::{given, text};
use crate::cloud::non_default::{self, NonDefault, presence};
use crate::resource::{Mark, is_reserved_tag};

/// The bytes that a machine is given.
pub fn user_data(template: &LaunchTemplate) -> Vec<u8> {
    if !template.compress_user_data || template.user_data.is_empty() {
        return template.user_data.clone().into_bytes();
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(template.user_data.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default()
}

fn disk_request(disk: &Disk) -> LaunchTemplateBlockDeviceMappingRequest {
    let volume = LaunchTemplateEbsBlockDeviceRequest::builder()
        .volume_size(disk.size)
        .set_volume_type(given(&disk.volume_type).as_deref().map(Into::into))
        .set_iops(disk.iops)
        .set_throughput(disk.throughput)
        .encrypted(disk.encrypted)
        .set_kms_key_id(given(&disk.kms_key))
        .delete_on_termination(disk.delete_on_termination);
    LaunchTemplateBlockDeviceMappingRequest::builder().device_name(&disk.device).ebs(volume.build()).build()
}

pub fn request(template: &LaunchTemplate, mark: &Mark) -> RequestLaunchTemplateData {
    let interface = LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .device_index(0)
        .delete_on_termination(true)
        .associate_public_ip_address(template.public_ip)
        .set_ipv6_address_count(template.ipv6.then_some(1))
        .set_groups(Some(template.security_groups.clone()));
    let endpoint = if template.metadata_disabled { Endpoint::Disabled } else { Endpoint::Enabled };
    let metadata = LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(endpoint)
        .http_tokens(template.metadata_tokens.as_str().into())
        .http_put_response_hop_limit(template.metadata_hops);
    let spot = |price| {
        let options = LaunchTemplateSpotMarketOptionsRequest::builder().max_price(price).build();
        LaunchTemplateInstanceMarketOptionsRequest::builder()
            .market_type(MarketType::Spot)
            .spot_options(options)
            .build()
    };
    let mut launched = mark.launched_tags(&template.instance_tags);
    launched.insert(stamp::TAG.into(), stamp::of(template));
    let tags = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface].map(|resource| {
        let tags = ec2::tag_list(launched.clone());
        LaunchTemplateTagSpecificationRequest::builder().resource_type(resource).set_tags(Some(tags)).build()
    });
    let profile = |name| LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(name).build();
    RequestLaunchTemplateData::builder()
        .image_id(&template.image)
        .instance_type(template.machine_type.as_str().into())
        .set_key_name(given(&template.key_pair))
        .set_iam_instance_profile(given(&template.instance_profile).map(profile))
        .network_interfaces(interface.build())
        .set_block_device_mappings(
            (!template.disks.is_empty()).then(|| template.disks.iter().map(disk_request).collect()),
        )
        .set_user_data(given(&BASE64_STANDARD.encode(user_data(template))))
        .metadata_options(metadata.build())
        .monitoring(LaunchTemplatesMonitoringRequest::builder().enabled(template.monitoring).build())
        .set_ebs_optimized(template.ebs_optimized.then_some(true))
        .set_credit_specification(
            given(&template.cpu_credits).map(|mode| CreditSpecificationRequest::builder().cpu_credits(mode).build()),
        )
        .set_placement(
            given(&template.tenancy)
                .map(|tenancy| LaunchTemplatePlacementRequest::builder().tenancy(tenancy.as_str().into()).build()),
        )
        .set_instance_market_options(given(&template.max_price).map(spot))
        .set_tag_specifications(Some(tags.into()))
        .build()
}

fn read_disk(mapping: &LaunchTemplateBlockDeviceMapping) -> Option<Disk> {
    let volume = mapping.ebs()?;
    Some(Disk {
        device: text(mapping.device_name()),
        size: volume.volume_size.unwrap_or_default(),
        volume_type: text(volume.volume_type()),
        iops: volume.iops,
        throughput: volume.throughput,
        encrypted: volume.encrypted == Some(true),
        kms_key: text(volume.kms_key_id()),
        delete_on_termination: volume.delete_on_termination == Some(true),
    })
}

/// prov writes each version from scratch, so the next one has none of these.
fn non_default_settings(data: &ResponseLaunchTemplateData) -> NonDefault {
    let flag = |value: Option<bool>| text(value.map(|value| value.to_string()));
    let (interface, placement) = (data.network_interfaces().first(), data.placement());
    let metadata_tags = data.metadata_options().and_then(|options| options.instance_metadata_tags());
    let deletes_interface = interface.and_then(|interface| interface.delete_on_termination);
    let cores = data.cpu_options().and_then(|options| options.core_count);
    non_default::among([
        // A roll cannot terminate an instance that has this.
        ("DisableApiTermination", flag(data.disable_api_termination), "false"),
        ("DisableApiStop", flag(data.disable_api_stop), "false"),
        // EC2 then refuses tag keys with a slash, which the ownership tags have.
        ("MetadataOptions.InstanceMetadataTags", text(metadata_tags), "disabled"),
        ("NetworkInterfaces.Count", data.network_interfaces().len().max(1).to_string(), "1"),
        ("NetworkInterfaces.DeleteOnTermination", flag(deletes_interface), "true"),
        ("NetworkInterfaces.NetworkInterfaceId", text(interface.and_then(|first| first.network_interface_id())), ""),
        ("NetworkInterfaces.SubnetId", text(interface.and_then(|first| first.subnet_id())), ""),
        ("SecurityGroupIds", interface.map(|_| data.security_group_ids().join(",")).unwrap_or_default(), ""),
        ("Placement.AvailabilityZone", text(placement.and_then(|placement| placement.availability_zone())), ""),
        ("Placement.GroupName", text(placement.and_then(|placement| placement.group_name())), ""),
        ("CpuOptions.CoreCount", text(cores.map(|count| count.to_string())), ""),
        ("KernelId", text(data.kernel_id()), ""),
        ("InstanceRequirements", presence(data.instance_requirements().is_some()), ""),
        // One with a price is seen as `max_price`.
        ("InstanceMarketOptions.MarketType", text(market_without_price(data)), ""),
    ])
}

fn market_without_price(data: &ResponseLaunchTemplateData) -> Option<&MarketType> {
    let market = data.instance_market_options()?;
    let has_price = market.spot_options().is_some_and(|options| options.max_price().is_some());
    if has_price { None } else { market.market_type() }
}

/// Everything but the template's own id, name and tags.
pub fn read(data: &ResponseLaunchTemplateData) -> LaunchTemplate {
    let bytes = BASE64_STANDARD.decode(text(data.user_data())).unwrap_or_default();
    let mut unpacked = String::new();
    let compress_user_data = GzDecoder::new(&bytes[..]).read_to_string(&mut unpacked).is_ok_and(|size| size > 0);
    let (interface, metadata) = (data.network_interfaces().first(), data.metadata_options());
    let for_instances =
        data.tag_specifications().iter().find(|tags| tags.resource_type() == Some(&ResourceType::Instance));
    let mut instance_tags = for_instances.map(|tags| ec2::tags(tags.tags())).unwrap_or_default();
    instance_tags.retain(|key, _| !is_reserved_tag(key));
    LaunchTemplate {
        image: text(data.image_id()),
        machine_type: text(data.instance_type()),
        key_pair: text(data.key_name()),
        instance_profile: text(
            data.iam_instance_profile().and_then(|profile| profile.name().or(profile.arn())?.rsplit('/').next()),
        ),
        security_groups: interface.map_or(data.security_group_ids(), |interface| interface.groups()).to_vec(),
        public_ip: interface.and_then(|interface| interface.associate_public_ip_address) == Some(true),
        ipv6: interface.and_then(|interface| interface.ipv6_address_count).is_some_and(|count| count > 0),
        disks: data.block_device_mappings().iter().filter_map(read_disk).collect(),
        user_data: if compress_user_data { unpacked } else { String::from_utf8_lossy(&bytes).into_owned() },
        compress_user_data,
        metadata_tokens: text(metadata.and_then(|options| options.http_tokens())),
        metadata_hops: metadata.and_then(|options| options.http_put_response_hop_limit).unwrap_or_default(),
        metadata_disabled: metadata.and_then(|options| options.http_endpoint()) == Some(&Endpoint::Disabled),
        monitoring: data.monitoring().and_then(|monitoring| monitoring.enabled) == Some(true),
        ebs_optimized: data.ebs_optimized == Some(true),
        cpu_credits: text(data.credit_specification().and_then(|credits| credits.cpu_credits())),
        tenancy: text(data.placement().and_then(|placement| placement.tenancy())),
        max_price: super::price(data.instance_market_options().and_then(|market| market.spot_options()?.max_price())),
        instance_tags,
        non_default_settings: non_default_settings(data),
        ..LaunchTemplate::default()
    }
}
