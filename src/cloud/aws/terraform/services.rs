//! IAM, load balancers, DNS, S3 and events.

use super::{NAMED_ONLY, find, key_arn};
use crate::cloud::aws::karpenter::node_pool;
use crate::cloud::aws::storage::object;
use crate::cloud::aws::{dns, events, iam};
use crate::resource::Tags;
use crate::terraform::{Block, Mapping, Subject};
use crate::value::{Value, field};

pub fn mapping(kind: &str) -> Option<Mapping> {
    Some(match kind {
        "aws.iam_role" => Mapping {
            type_name: "aws_iam_role",
            attributes: "name=id name",
            resources: role,
            lookup: Some(|role, source| find(role, source, "name", "name")),
        },
        "aws.instance_profile" => Mapping {
            type_name: "aws_iam_instance_profile",
            attributes: "name=id name data.role_name=role",
            resources: |profile| vec![profile.resource("name role").set("tags", profile.tags())],
            lookup: Some(|profile, source| find(profile, source, "name", "name")),
        },
        "aws.load_balancer" => Mapping {
            type_name: "aws_lb",
            attributes: "arn=id dns_name zone_id=dns_zone vpc_id=vpc",
            resources: balancer,
            lookup: Some(|balancer, source| find(balancer, source, "arn", "name")),
        },
        "aws.target_group" => Mapping {
            type_name: "aws_lb_target_group",
            attributes: "arn=id",
            resources: target_group,
            lookup: Some(|group, source| find(group, source, "arn", "name")),
        },
        "aws.listener" => Mapping {
            type_name: "aws_lb_listener",
            attributes: "arn=id",
            resources: |listener| {
                let protocol = if listener.get("certificate").is_empty() { "TCP" } else { "TLS" };
                let action = Block::new("default_action").set("type", "forward");
                let block = listener
                    .resource("load_balancer_arn=load_balancer port certificate_arn=certificate ssl_policy=tls_policy");
                let block = block.set("protocol", protocol).set("tags", listener.tags());
                vec![block.nest([action.copy(&listener.spec, "target_group_arn=target_group")])]
            },
            lookup: Some(|listener, source| find(listener, source, "arn", "load_balancer_arn=load_balancer port")),
        },
        "aws.dns_record" => Mapping { type_name: "aws_route53_record", resources: record, ..NAMED_ONLY },
        "aws.zone_association" => {
            Mapping { type_name: "aws_route53_zone_association", resources: association, ..NAMED_ONLY }
        }
        "aws.bucket" => Mapping {
            type_name: "aws_s3_bucket",
            attributes: "bucket=id bucket=name bucket_region=region",
            resources: bucket,
            lookup: Some(|bucket, source| find(bucket, source, "bucket", "bucket=name")),
        },
        "aws.object" => Mapping {
            type_name: "aws_s3_object",
            resources: |file| file_in_s3(file, file.text("path"), "content"),
            ..NAMED_ONLY
        },
        "aws.managed_file" => Mapping {
            type_name: "aws_s3_object",
            resources: |file| file_in_s3(file, file.text("path"), "text"),
            ..NAMED_ONLY
        },
        "aws.node_pool" => Mapping {
            type_name: "aws_s3_object",
            resources: |pool| file_in_s3(pool, &node_pool::path_of(pool.text("name")), "text"),
            ..NAMED_ONLY
        },
        "aws.oidc_provider" => Mapping {
            type_name: "aws_iam_openid_connect_provider",
            attributes: "arn=id",
            resources: |provider| {
                let thumbprints = vec![Value::from(crate::cloud::aws::iam::oidc_provider::THUMBPRINT)];
                let block = provider.resource("url client_id_list=audiences").set("thumbprint_list", thumbprints);
                vec![block.set("tags", provider.tags())]
            },
            lookup: Some(|provider, source| find(provider, source, "arn", "url")),
        },
        "aws.queue" => Mapping {
            type_name: "aws_sqs_queue",
            attributes: "name=id name url",
            resources: |queue| {
                let block =
                    queue.resource("name message_retention_seconds=retention").set("policy", json(queue, "policy"));
                vec![block.set("sqs_managed_sse_enabled", true).set("tags", queue.tags())]
            },
            lookup: Some(|queue, source| find(queue, source, "name", "name")),
        },
        "aws.event_rule" => Mapping {
            type_name: "aws_cloudwatch_event_rule",
            attributes: "name=id name arn",
            resources: event_rule,
            lookup: None,
        },
        "aws.iam_policy" | "aws.classic_load_balancer" => NAMED_ONLY,
        _ => return None,
    })
}

/// A field as JSON text, unless it is empty.
fn json(subject: &Subject<'_>, name: &str) -> Value {
    let document = Some(subject.get(name)).filter(|document| !document.is_empty());
    document.map(|document| subject.references().call("jsonencode", [document.clone()])).unwrap_or_default()
}

fn event_rule(rule: &Subject<'_>) -> Vec<Block> {
    let own = rule.resource("name").set("event_pattern", json(rule, "pattern"));
    let own = own.set("state", if rule.get("disabled").is_empty() { "ENABLED" } else { "DISABLED" });
    let target = rule.companion("aws_cloudwatch_event_target", "target").set("rule", rule.own("name"));
    vec![own.set("tags", rule.tags()), target.set("target_id", events::rule::TARGET).set("arn", rule.get("target"))]
}

fn role(role: &Subject<'_>) -> Vec<Block> {
    let document = |name: &str| json(role, name);
    let own = role.resource("name permissions_boundary").set("assume_role_policy", document("trust"));
    let mut blocks = vec![own.set("tags", role.tags())];
    let names =
        [("policy", role.text("name").to_owned()), ("additional_policy", iam::role::additional(role.text("name")))];
    for (policy, name) in names.into_iter().filter(|(policy, _)| !role.get(policy).is_empty()) {
        let block = role.companion("aws_iam_role_policy", policy).set("name", name);
        blocks.push(block.set("role", role.own("name")).set("policy", document(policy)));
    }
    for arn in std::collections::BTreeSet::from_iter(role.get("attached_policies").items()) {
        let block =
            role.companion("aws_iam_role_policy_attachment", role.label(arn).trim_start_matches("arn:aws:iam::"));
        blocks.push(block.set("role", role.own("name")).set("policy_arn", arn));
    }
    blocks
}

fn balancer(balancer: &Subject<'_>) -> Vec<Block> {
    let place = |place| {
        Block::new("subnet_mapping")
            .copy(place, "subnet_id=subnet allocation_id=address private_ipv4_address=private_ip")
    };
    let logs = Block::new("access_logs").copy(&balancer.spec, "bucket=log_bucket prefix=log_prefix").unless_empty();
    let block = balancer
        .resource("name internal security_groups enable_cross_zone_load_balancing=cross_zone")
        .set("load_balancer_type", "network")
        .set("tags", balancer.tags())
        .nest(balancer.get("subnets").items().iter().filter_map(Value::as_map).map(place));
    vec![block.nest(logs.map(|logs| logs.set("enabled", true)))]
}

fn target_group(group: &Subject<'_>) -> Vec<Block> {
    let interval = group.get("health_interval").parse_into().unwrap_or_default();
    let check = Block::new("health_check")
        .set("protocol", "TCP")
        .set("timeout", Value::Int(crate::cloud::aws::balancing::target_group::health_timeout(interval).into()))
        .copy(
            &group.spec,
            "interval=health_interval healthy_threshold=health_threshold unhealthy_threshold=health_threshold port=health_port",
        );
    let block = group
        .resource("name vpc_id=vpc protocol port proxy_protocol_v2=proxy_protocol")
        .set("deregistration_delay", group.spec.get("deregistration_delay").unwrap_or(&Value::Int(0)))
        .set("preserve_client_ip", !group.get("preserve_client_ip").is_empty());
    vec![block.set("tags", group.tags()).nest([check])]
}

fn claim_record(subject: &Subject<'_>, name: &str) -> Block {
    let block = subject.companion("aws_route53_record", "claim").copy(&subject.spec, "zone_id=zone");
    let block = block.set("name", dns::claim_name(name)).set("type", "TXT").set("ttl", Value::Int(dns::CLAIM_TTL));
    block.set("records", vec![subject.mark.claim().into()])
}

fn record(record: &Subject<'_>) -> Vec<Block> {
    let own = record.resource("zone_id=zone name").set("type", "A");
    let ttl = record.spec.get("ttl").cloned().unwrap_or(Value::Int(dns::record::TTL.into()));
    let own = match Block::new("alias").copy(&record.spec, "name=alias zone_id=alias_zone").unless_empty() {
        Some(alias) => own.nest([alias.set("evaluate_target_health", false)]),
        None => own.set("ttl", ttl).copy(&record.spec, "records=addresses"),
    };
    vec![own, claim_record(record, record.text("name"))]
}

fn association(link: &Subject<'_>) -> Vec<Block> {
    let zone = link.kept("aws.hosted_zone").find(|zone| field(zone, "id") == link.get("zone"));
    let claim = zone.map(|zone| claim_record(link, &format!("{}.{}", link.text("vpc"), field(zone, "name"))));
    [link.resource("zone_id=zone vpc_id=vpc")].into_iter().chain(claim).collect()
}

fn bucket(bucket: &Subject<'_>) -> Vec<Block> {
    let settings = ["block_public_acls", "block_public_policy", "ignore_public_acls", "restrict_public_buckets"];
    let block = bucket.companion("aws_s3_bucket_public_access_block", "access").set("bucket", bucket.own("id"));
    let is_private = !bucket.get("block_public_access").is_empty();
    let block = settings.into_iter().fold(block, |block, setting| block.set(setting, is_private));
    vec![bucket.resource("bucket=name").set("tags", bucket.tags()), block]
}

/// With none, the bucket's default applies.
fn encryption(file: &Subject<'_>) -> &'static str {
    if !file.get("kms_key").is_empty() {
        "aws:kms"
    } else if *file.get("sse_s3") == Value::Bool(true) {
        "AES256"
    } else {
        ""
    }
}

fn file_in_s3(file: &Subject<'_>, path: &str, content: &str) -> Vec<Block> {
    let bucket = file.kept("aws.bucket").find(|bucket| field(bucket, "name") == file.get("bucket"));
    let block = file
        .resource("bucket")
        .set("region", bucket.map(|bucket| field(bucket, "region").clone()).unwrap_or_default())
        .set("key", format!("{}{path}", file.text("folder")))
        .set("content", file.get(content))
        .set("acl", "bucket-owner-full-control")
        .set("server_side_encryption", encryption(file))
        .set("kms_key_id", key_arn(file, file.get("kms_key")))
        .set("metadata", object::metadata(&file.mark, file.text("kms_key")));
    vec![block.set("tags", file.mark.owner_tags(&Tags::new()))]
}
