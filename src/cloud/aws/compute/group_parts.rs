//! The parts of an autoscaling group that have calls of their own: metrics, lifecycle hooks and the warm pool.

use aws_sdk_autoscaling::types::{WarmPoolConfiguration, WarmPoolStatus};

use super::autoscaling_group::AutoscalingGroup;
use crate::cloud::aws::kind::prelude::*;

fields! {
    /// Machines that are prepared before they are needed.
    pub struct WarmPool {
        /// How they wait: `Stopped`, `Running` or `Hibernated`.
        state: String,
        min_size: i32,
        /// The most machines in the group and the pool together. Without it, the group's own limit holds.
        max_size: Option<i32>,
    }
}

fields! {
    /// Holds a machine on its way into or out of the group, until something completes the action.
    pub struct Hook {
        name: String,
        /// `autoscaling:EC2_INSTANCE_LAUNCHING` or `autoscaling:EC2_INSTANCE_TERMINATING`.
        transition: String,
        /// In seconds.
        timeout: i32,
        /// What follows the timeout: `CONTINUE` or `ABANDON`.
        result: String,
    }
}

impl WarmPool {
    pub fn read(listed: &WarmPoolConfiguration) -> Option<Self> {
        (listed.status() != Some(&WarmPoolStatus::PendingDelete)).then(|| Self {
            state: text(listed.pool_state()),
            min_size: listed.min_size.unwrap_or_default(),
            max_size: listed.max_group_prepared_capacity.filter(|size| *size >= 0),
        })
    }
}

pub async fn hooks(aws: &Aws, group: &str) -> Outcome<Vec<Hook>> {
    let answer = aws.autoscaling.describe_lifecycle_hooks().auto_scaling_group_name(group).send().await.or_absent()?;
    let hooks = answer.iter().flat_map(|answer| answer.lifecycle_hooks()).map(|hook| Hook {
        name: text(hook.lifecycle_hook_name()),
        transition: text(hook.lifecycle_transition()),
        timeout: hook.heartbeat_timeout.unwrap_or_default(),
        result: text(hook.default_result()),
    });
    Ok(hooks.collect())
}

pub async fn warm_instances(aws: &Aws, group: &str) -> Outcome<Vec<String>> {
    let call = aws.autoscaling.describe_warm_pool().auto_scaling_group_name(group);
    let instances = call.into_paginator().items().send().try_collect().await.or_absent()?;
    Ok(instances.iter().flatten().map(|instance| text(instance.instance_id())).collect())
}

impl AutoscalingGroup {
    /// The group's own list of instances leaves these out.
    pub(super) async fn warm_machines(&self, aws: &Aws) -> Outcome<Vec<String>> {
        if self.warm_pool.is_none() {
            return Ok(Vec::new());
        }
        warm_instances(aws, &self.name).await
    }

    /// It goes before the group's own settings, since AWS refuses spot machines beside a pool.
    pub(super) async fn drop_warm_pool(&self, aws: &Aws, old: &Self) -> Outcome {
        if self.warm_pool.is_some() || old.warm_pool.is_none() {
            return Ok(());
        }
        aws.autoscaling.delete_warm_pool().auto_scaling_group_name(&self.name).force_delete(true).send().await.or_gone()
    }

    pub(super) async fn update_parts(&self, aws: &Aws, old: &Self) -> Outcome {
        let (client, group) = (&aws.autoscaling, &self.name);
        // An empty list would mean every metric.
        let (disable, enable) = changes(&old.metrics, &self.metrics);
        if !disable.is_empty() {
            client
                .disable_metrics_collection()
                .auto_scaling_group_name(group)
                .set_metrics(Some(disable))
                .send()
                .await?;
        }
        if !enable.is_empty() {
            let call = client.enable_metrics_collection().auto_scaling_group_name(group).granularity("1Minute");
            call.set_metrics(Some(self.metrics.clone())).send().await?;
        }
        for hook in old.hooks.iter().filter(|hook| self.hooks.iter().all(|kept| kept.name != hook.name)) {
            let call = client.delete_lifecycle_hook().auto_scaling_group_name(group);
            call.lifecycle_hook_name(&hook.name).send().await.or_gone()?;
        }
        for hook in changes(&old.hooks, &self.hooks).1 {
            let call = client.put_lifecycle_hook().auto_scaling_group_name(group).lifecycle_hook_name(hook.name);
            let call = call.lifecycle_transition(hook.transition).heartbeat_timeout(hook.timeout);
            call.default_result(hook.result).send().await?;
        }
        // After the hooks, without which the pool would stop its machines in the middle of their first boot.
        if let Some(pool) = self.warm_pool.as_ref().filter(|_| self.warm_pool != old.warm_pool) {
            let call = client.put_warm_pool().auto_scaling_group_name(group).pool_state(pool.state.as_str().into());
            call.min_size(pool.min_size).max_group_prepared_capacity(pool.max_size.unwrap_or(-1)).send().await?;
        }
        Ok(())
    }
}
