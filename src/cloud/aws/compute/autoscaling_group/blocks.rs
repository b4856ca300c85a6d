//! An Auto Scaling group as Terraform resources.

use super::{AutoscalingGroup, HOOKS_TAG, LATEST, is_note};
use crate::cloud::aws::compute::group_parts::{Hook, WarmPool};
use crate::cloud::aws::compute::mixed_instances::{Mix, Requirements};
use crate::cloud::aws::kind::prelude::*;
use crate::resource::FieldName;

pub fn resources(group: &Subject<'_>) -> Vec<Block> {
    let version = group.given(AutoscalingGroup::pinned_version).cloned().unwrap_or(LATEST.into());
    let template = |name: &str, id: &str| {
        Block::new(name).set(id, group.get(AutoscalingGroup::launch_template)).set("version", &version)
    };
    let template = match group.get(AutoscalingGroup::mix).as_map() {
        Some(mix) => mixed_instances(mix, template("launch_template_specification", "launch_template_id")),
        None => template("launch_template", "id"),
    };
    let mut tags = group.tags();
    let hooks = || group.get(AutoscalingGroup::hooks).items().iter().filter_map(Value::as_map);
    tags.extend(hooks().next().map(|_| (HOOKS_TAG.to_owned(), "true".to_owned())));
    let settings = &[
        ("name", Hook::name),
        ("lifecycle_transition", Hook::transition),
        ("heartbeat_timeout", Hook::timeout),
        ("default_result", Hook::result),
    ];
    let hook = |hook: &Map| {
        let block = group.companion("aws_autoscaling_lifecycle_hook", &Hook::name.of(hook).to_string());
        block.set("autoscaling_group_name", group.own("name")).copy(hook, settings)
    };
    let pool = |pool: &Map| {
        Block::new("warm_pool").copy(
            pool,
            &[
                ("pool_state", WarmPool::state),
                ("min_size", WarmPool::min_size),
                ("max_group_prepared_capacity", WarmPool::max_size),
            ],
        )
    };
    let tag = |(key, value): (String, String)| {
        let is_passed_on = *group.get(AutoscalingGroup::passes_notes_on) == Value::Bool(true) || !is_note(&key);
        let attributes = [("key", key.into()), ("value", value.into()), ("propagate_at_launch", is_passed_on.into())];
        Block { attributes: attributes.map(|(name, value)| (name.to_owned(), value)).into(), ..Block::new("tag") }
    };
    let block = group
        .resource(&[
            ("name", AutoscalingGroup::name),
            ("min_size", AutoscalingGroup::min_size),
            ("max_size", AutoscalingGroup::max_size),
            ("vpc_zone_identifier", AutoscalingGroup::subnets),
            ("capacity_rebalance", AutoscalingGroup::capacity_rebalance),
            ("protect_from_scale_in", AutoscalingGroup::protect_from_scale_in),
        ])
        .copy(
            &group.spec,
            &[
                ("max_instance_lifetime", AutoscalingGroup::max_instance_lifetime),
                ("suspended_processes", AutoscalingGroup::suspended_processes),
                ("enabled_metrics", AutoscalingGroup::metrics),
            ],
        )
        .copy(
            &group.spec,
            &[
                ("target_group_arns", AutoscalingGroup::target_groups),
                ("load_balancers", AutoscalingGroup::classic_load_balancers),
            ],
        )
        // As in a direct apply, `prov validate cluster` is what waits for machines.
        .set("wait_for_capacity_timeout", "0")
        .set("force_delete", true);
    let block = block
        .nest([template])
        .nest(group.get(AutoscalingGroup::warm_pool).as_map().map(pool))
        .nest(tags.into_iter().map(tag));
    [block].into_iter().chain(hooks().map(hook)).collect()
}

fn mixed_instances(mix: &Map, template: Block) -> Block {
    let choice = |machine_type: &Value| Block::new("override").set("instance_type", machine_type);
    let choices = Mix::machine_types.of(mix).items().iter().map(choice);
    let choices = choices.chain(Mix::requirements.of(mix).as_map().map(requirements));
    let split = Block::new("instances_distribution")
        .copy(
            mix,
            &[
                ("on_demand_allocation_strategy", Mix::on_demand_strategy),
                ("on_demand_base_capacity", Mix::on_demand_base),
            ],
        )
        .set("on_demand_percentage_above_base_capacity", mix.get(Mix::on_demand_percentage.0).unwrap_or(&Value::Int(0)))
        .copy(
            mix,
            &[
                ("spot_allocation_strategy", Mix::spot_strategy),
                ("spot_instance_pools", Mix::spot_pools),
                ("spot_max_price", Mix::max_price),
            ],
        );
    Block::new("mixed_instances_policy").nest([Block::new("launch_template").nest([template]).nest(choices), split])
}

fn requirements(needs: &Map) -> Block {
    let bounds = |name: &str, min: FieldName, max: FieldName| {
        let least = needs.get(min.0).unwrap_or(&Value::Int(0));
        Block::new(name).set("min", least).set("max", max.of(needs))
    };
    let block =
        Block::new("instance_requirements").copy(needs, &[("excluded_instance_types", Requirements::excluded_types)]);
    let block =
        block.set("burstable_performance", if Requirements::burstable.of(needs).is_empty() { "" } else { "included" });
    Block::new("override").nest([block.nest([
        bounds("vcpu_count", Requirements::min_cpus, Requirements::max_cpus),
        bounds("memory_mib", Requirements::min_memory, Requirements::max_memory),
    ])])
}
