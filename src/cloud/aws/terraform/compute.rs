use super::{NAMED_ONLY, filter, find, key_arn};
use crate::cloud::aws::compute::{autoscaling_group, image, volume};
use crate::names::short_hash;
use crate::terraform::{Block, Mapping, Subject};
use crate::value::{Map, Value, field};

pub fn mapping(kind: &str) -> Option<Mapping> {
    Some(match kind {
        "aws.key_pair" => Mapping {
            type_name: "aws_key_pair",
            attributes: "key_name=id key_name=name",
            resources: |pair| vec![pair.resource("key_name=name public_key").set("tags", pair.tags())],
            lookup: Some(|pair, source| find(pair, source, "key_name", "key_name=name")),
        },
        "aws.image" => Mapping {
            type_name: "aws_ami",
            attributes: "id root_device_name=root_device",
            lookup: Some(image),
            ..NAMED_ONLY
        },
        "aws.launch_template" => Mapping {
            type_name: "aws_launch_template",
            attributes: "id name",
            resources: launch_template,
            lookup: Some(|template, source| find(template, source, "id", "name")),
        },
        "aws.autoscaling_group" => Mapping {
            type_name: "aws_autoscaling_group",
            attributes: "name=id name",
            resources: group,
            lookup: Some(|group, source| find(group, source, "name", "name")),
        },
        "aws.volume" => Mapping {
            type_name: "aws_ebs_volume",
            attributes: "id availability_zone=zone",
            resources: |disk| {
                let mut tags = disk.tags();
                tags.extend(disk.spec.get("kms_key").map(|key| (volume::KEY_TAG.to_owned(), key.to_string())));
                let block = disk.resource("availability_zone=zone size type=volume_type iops throughput encrypted");
                vec![block.set("kms_key_id", key_arn(disk, disk.get("kms_key"))).set("tags", tags)]
            },
            lookup: Some(|disk, source| filtered(disk, source, "volume-id")),
        },
        "aws.network_interface" => Mapping {
            type_name: "aws_network_interface",
            attributes: "id private_ip",
            resources: |interface| {
                vec![interface.resource("subnet_id=subnet security_groups").set("tags", interface.tags())]
            },
            lookup: Some(|interface, source| filtered(interface, source, "network-interface-id")),
        },
        _ => return None,
    })
}

/// For data sources that take only filters.
fn filtered(subject: &Subject<'_>, source: Block, id: &str) -> Block {
    match subject.get("id") {
        Value::Null => source
            .nest(subject.mark.finding_tags().into_iter().map(|(key, value)| filter(&format!("tag:{key}"), value))),
        given => source.nest([filter(id, given)]),
    }
}

fn image(image: &Subject<'_>, source: Block) -> Block {
    let (name, source) = (image.text("name"), source.set("include_deprecated", true));
    if name.starts_with("ami-") {
        return source.nest([filter("image-id", name)]);
    }
    let architecture = image.spec.get("architecture").map(|architecture| filter("architecture", architecture));
    if let Some(parameter) = image::parameter_of(name) {
        let label = format!("image_{}", short_hash(parameter, 8));
        let holder = Block::labelled(["data", "aws_ssm_parameter", &label]).set("name", parameter);
        // `value` is sensitive, and would hide every launch template's image from Terraform's plans.
        return source.nest([filter("image-id", image.look_up(holder, "insecure_value"))]).nest(architecture);
    }
    let (owner, pattern) = image::search_terms(name, image.region());
    source.set("most_recent", true).set("owners", vec![owner.into()]).nest([filter("name", pattern)]).nest(architecture)
}

/// A block for settings that are off when absent.
fn switch(block: Block, values: &Map, attribute: &str, name: &str) -> Block {
    block.set(attribute, !field(values, name).is_empty())
}

fn launch_template(template: &Subject<'_>) -> Vec<Block> {
    let (spec, references) = (&template.spec, template.references());
    let part = |name: &str, pairs: &str| Block::new(name).copy(spec, pairs).unless_empty();
    let disk = |disk: &Map| {
        let volume = Block::new("ebs").copy(disk, "volume_size=size volume_type iops throughput");
        let volume = switch(
            switch(volume, disk, "encrypted", "encrypted"),
            disk,
            "delete_on_termination",
            "delete_on_termination",
        );
        let volume = volume.set("kms_key_id", key_arn(template, field(disk, "kms_key")));
        Block::new("block_device_mappings").copy(disk, "device_name=device").nest([volume])
    };
    let interface =
        Block::new("network_interfaces").set("device_index", Value::Int(0)).set("delete_on_termination", true);
    let interface = switch(interface, spec, "associate_public_ip_address", "public_ip").copy(spec, "security_groups");
    let interface =
        interface.set("ipv6_address_count", if template.get("ipv6").is_empty() { Value::Null } else { Value::Int(1) });
    let endpoint = if template.get("metadata_disabled").is_empty() { "enabled" } else { "disabled" };
    let metadata = Block::new("metadata_options").set("http_endpoint", endpoint);
    let spot = part("spot_options", "max_price");
    let tags = ["instance", "volume", "network-interface"].map(|launched| {
        let tags = template.mark.launched_tags(&template.texts("instance_tags"));
        Block::new("tag_specifications").set("resource_type", launched).set("tags", tags)
    });
    let encoding = if template.get("compress_user_data").is_empty() { "base64encode" } else { "base64gzip" };
    let user_data = Some(template.get("user_data")).filter(|text| !text.is_empty());
    let block = template
        .resource("name image_id=image instance_type=machine_type key_name=key_pair")
        .set(
            "ebs_optimized",
            Some(template.get("ebs_optimized").clone()).filter(|on| !on.is_empty()).unwrap_or_default(),
        )
        .set("user_data", user_data.map(|text| references.call(encoding, [text.clone()])).unwrap_or_default())
        .set("tags", template.tags())
        .nest(part("iam_instance_profile", "name=instance_profile"))
        .nest([interface, metadata.copy(spec, "http_tokens=metadata_tokens http_put_response_hop_limit=metadata_hops")])
        .nest(template.get("disks").items().iter().filter_map(Value::as_map).map(disk))
        .nest([switch(Block::new("monitoring"), spec, "enabled", "monitoring")])
        .nest(part("credit_specification", "cpu_credits"))
        .nest(part("placement", "tenancy"))
        .nest(spot.map(|spot| Block::new("instance_market_options").set("market_type", "spot").nest([spot])));
    vec![block.nest(tags)]
}

fn requirements(needs: &Map) -> Block {
    let bounds = |name: &str, of: &str| {
        let least = needs.get(&format!("min_{of}")).unwrap_or(&Value::Int(0));
        Block::new(name).set("min", least).set("max", field(needs, &format!("max_{of}")))
    };
    let block = Block::new("instance_requirements").copy(needs, "excluded_instance_types=excluded_types");
    let block = block.set("burstable_performance", if field(needs, "burstable").is_empty() { "" } else { "included" });
    Block::new("override").nest([block.nest([bounds("vcpu_count", "cpus"), bounds("memory_mib", "memory")])])
}

fn mixed_instances(mix: &Map, template: Block) -> Block {
    let choice = |machine_type: &Value| Block::new("override").set("instance_type", machine_type);
    let choices = field(mix, "machine_types").items().iter().map(choice);
    let choices = choices.chain(field(mix, "requirements").as_map().map(requirements));
    let split = Block::new("instances_distribution")
        .copy(mix, "on_demand_allocation_strategy=on_demand_strategy on_demand_base_capacity=on_demand_base")
        .set("on_demand_percentage_above_base_capacity", mix.get("on_demand_percentage").unwrap_or(&Value::Int(0)))
        .copy(mix, "spot_allocation_strategy=spot_strategy spot_instance_pools=spot_pools spot_max_price=max_price");
    Block::new("mixed_instances_policy").nest([Block::new("launch_template").nest([template]).nest(choices), split])
}

fn group(group: &Subject<'_>) -> Vec<Block> {
    let version = group.spec.get("pinned_version").cloned().unwrap_or(autoscaling_group::LATEST.into());
    let template =
        |name: &str, id: &str| Block::new(name).set(id, group.get("launch_template")).set("version", &version);
    let template = match group.get("mix").as_map() {
        Some(mix) => mixed_instances(mix, template("launch_template_specification", "launch_template_id")),
        None => template("launch_template", "id"),
    };
    let mut tags = group.tags();
    let hooks = || group.get("hooks").items().iter().filter_map(Value::as_map);
    tags.extend(hooks().next().map(|_| (autoscaling_group::HOOKS_TAG.to_owned(), "true".to_owned())));
    let settings = "name lifecycle_transition=transition heartbeat_timeout=timeout default_result=result";
    let hook = |hook: &Map| {
        let block = group.companion("aws_autoscaling_lifecycle_hook", &field(hook, "name").to_string());
        block.set("autoscaling_group_name", group.own("name")).copy(hook, settings)
    };
    let pool = |pool: &Map| {
        Block::new("warm_pool").copy(pool, "pool_state=state min_size max_group_prepared_capacity=max_size")
    };
    let tag = |(key, value): (String, String)| {
        let is_passed_on = *group.get("passes_notes_on") == Value::Bool(true) || !autoscaling_group::is_note(&key);
        let attributes = [("key", key.into()), ("value", value.into()), ("propagate_at_launch", is_passed_on.into())];
        Block { attributes: attributes.map(|(name, value)| (name.to_owned(), value)).into(), ..Block::new("tag") }
    };
    let block = group
        .resource("name min_size max_size vpc_zone_identifier=subnets capacity_rebalance protect_from_scale_in")
        .copy(&group.spec, "max_instance_lifetime suspended_processes enabled_metrics=metrics")
        .copy(&group.spec, "target_group_arns=target_groups load_balancers=classic_load_balancers")
        // As in a direct apply, `prov validate cluster` is what waits for machines.
        .set("wait_for_capacity_timeout", "0")
        .set("force_delete", true);
    let block = block.nest([template]).nest(group.get("warm_pool").as_map().map(pool)).nest(tags.into_iter().map(tag));
    [block].into_iter().chain(hooks().map(hook)).collect()
}
