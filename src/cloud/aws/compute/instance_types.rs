//! The instance types that a zone offers.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{Filter, LocationType};

use crate::cloud::aws::ec2::{self, FILTER_LIMIT};
use crate::cloud::aws::kind::prelude::*;

pub const ACTION: &str = "ec2:DescribeInstanceTypeOfferings";

async fn describe(aws: &Aws, zone: &str, filter: Option<Filter>) -> Outcome<BTreeSet<String>> {
    let filters = [ec2::filter("location", [zone])].into_iter().chain(filter).collect();
    let call = aws.ec2.describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
    let offerings = call.set_filters(Some(filters)).into_paginator().items().send().try_collect().await?;
    Ok(offerings.iter().map(|offering| text(offering.instance_type())).collect())
}

pub async fn offered(aws: &Aws, zone: &str, wanted: &[&str]) -> Outcome<BTreeSet<String>> {
    let mut offered = BTreeSet::new();
    // The zone takes one of a call's filter values.
    for names in wanted.chunks(FILTER_LIMIT - 1) {
        offered.extend(describe(aws, zone, Some(ec2::filter("instance-type", names))).await?);
    }
    Ok(offered)
}

pub async fn all(aws: &Aws, zone: &str) -> Outcome<BTreeSet<String>> {
    describe(aws, zone, None).await
}
