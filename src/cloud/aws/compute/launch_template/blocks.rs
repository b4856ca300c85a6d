//! A launch template as a Terraform resource.

use super::{Disk, LaunchTemplate};
use crate::cloud::aws::kind::prelude::*;

pub fn resources(template: &Subject<'_>) -> Vec<Block> {
    let (spec, references) = (&template.spec, template.references());
    let part = |name: &str, attribute: &str, field| Block::new(name).set(attribute, template.get(field)).unless_empty();
    let disk = |disk: &Map| {
        let volume = Block::new("ebs").copy(
            disk,
            &[
                ("volume_size", Disk::size),
                ("volume_type", Disk::volume_type),
                ("iops", Disk::iops),
                ("throughput", Disk::throughput),
            ],
        );
        let volume = volume
            .set("encrypted", !Disk::encrypted.of(disk).is_empty())
            .set("delete_on_termination", !Disk::delete_on_termination.of(disk).is_empty())
            .set("kms_key_id", terraform::key_arn(template, Disk::kms_key.of(disk)));
        Block::new("block_device_mappings").copy(disk, &[("device_name", Disk::device)]).nest([volume])
    };
    let interface =
        Block::new("network_interfaces").set("device_index", Value::Int(0)).set("delete_on_termination", true);
    let interface = interface
        .set("associate_public_ip_address", template.has(LaunchTemplate::public_ip))
        .copy(spec, &[("security_groups", LaunchTemplate::security_groups)]);
    let interface = interface.set(
        "ipv6_address_count",
        if template.get(LaunchTemplate::ipv6).is_empty() { Value::Null } else { Value::Int(1) },
    );
    let endpoint = if template.get(LaunchTemplate::metadata_disabled).is_empty() { "enabled" } else { "disabled" };
    let metadata = Block::new("metadata_options").set("http_endpoint", endpoint);
    let spot = part("spot_options", "max_price", LaunchTemplate::max_price);
    let tags = ["instance", "volume", "network-interface"].map(|launched| {
        let tags = template.mark.launched_tags(&template.texts(LaunchTemplate::instance_tags));
        Block::new("tag_specifications").set("resource_type", launched).set("tags", tags)
    });
    let encoding =
        if template.get(LaunchTemplate::compress_user_data).is_empty() { "base64encode" } else { "base64gzip" };
    let user_data = Some(template.get(LaunchTemplate::user_data)).filter(|text| !text.is_empty());
    let block = template
        .resource(&[
            ("name", LaunchTemplate::name),
            ("image_id", LaunchTemplate::image),
            ("instance_type", LaunchTemplate::machine_type),
            ("key_name", LaunchTemplate::key_pair),
        ])
        .set(
            "ebs_optimized",
            Some(template.get(LaunchTemplate::ebs_optimized).clone()).filter(|on| !on.is_empty()).unwrap_or_default(),
        )
        .set("user_data", user_data.map(|text| references.call(encoding, [text.clone()])).unwrap_or_default())
        .set("tags", template.tags())
        .nest(part("iam_instance_profile", "name", LaunchTemplate::instance_profile))
        .nest([
            interface,
            metadata.copy(
                spec,
                &[
                    ("http_tokens", LaunchTemplate::metadata_tokens),
                    ("http_put_response_hop_limit", LaunchTemplate::metadata_hops),
                ],
            ),
        ])
        .nest(template.get(LaunchTemplate::disks).items().iter().filter_map(Value::as_map).map(disk))
        .nest([Block::new("monitoring").set("enabled", template.has(LaunchTemplate::monitoring))])
        .nest(part("credit_specification", "cpu_credits", LaunchTemplate::cpu_credits))
        .nest(part("placement", "tenancy", LaunchTemplate::tenancy))
        .nest(spot.map(|spot| Block::new("instance_market_options").set("market_type", "spot").nest([spot])));
    vec![block.nest(tags)]
}
