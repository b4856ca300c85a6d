//! Terraform's AWS provider, and what the kinds' mappings share. Resources carry the tags that a direct apply writes,
//! so that a phase that prov applies can check one that Terraform has.

use serde_json::json;

use super::KINDS;
use super::compute::network_interface::NetworkInterface;
use super::network::{egress_gateway::EgressGateway, nat_gateway::NatGateway, security_group::SecurityGroup};
use super::storage::bucket::Bucket;
use super::storage::kms_key::KmsKey;
use crate::cloud::kind::Kind;
use crate::names::short_hash;
use crate::terraform::{Attribute, Block, Provider, References, Subject};
use crate::value::Value;

pub const PROVIDER: Provider =
    Provider { mapping: |kind| KINDS.mapping(kind), storage: &[Bucket::KIND, KmsKey::KIND], preamble };

fn preamble(references: &References, region: &str, account: &str) -> Vec<Block> {
    let version = Value::from(json!({"source": "hashicorp/aws", "version": "~> 6.0"}));
    let terraform = Block::new("terraform").set("required_version", ">= 1.6");
    let pin = Block::new("postcondition")
        .set("condition", references.name(format!("self.account_id == {}", json!(account))))
        .set("error_message", format!("The cluster is in the account {account}. Use credentials for it."));
    vec![
        terraform.nest([Block::new("required_providers").set("aws", version)]),
        Block::labelled(["provider", "aws"]).set("region", region),
        Block::labelled(["data", "aws_caller_identity", "current"]).nest([Block::new("lifecycle").nest([pin])]),
    ]
}

/// Finds a resource by its id, else by `keys` if they are all given, else by its ownership tags.
pub(super) fn find(subject: &Subject<'_>, source: Block, id: &str, keys: &[Attribute]) -> Block {
    let by_keys = source.clone().copy(&subject.spec, keys);
    match subject.id() {
        Value::Null if !keys.is_empty() && by_keys.attributes.len() == keys.len() => by_keys,
        Value::Null => source.set("tags", subject.mark.finding_tags()),
        given => source.set(id, given),
    }
}

pub(super) fn filter(name: &str, value: impl Into<Value>) -> Block {
    Block::new("filter").set("name", name).set("values", vec![value.into()])
}

/// The provider takes a key only by its ARN.
pub(super) fn key_arn(subject: &Subject<'_>, key: &Value) -> Value {
    let is_of_a_task = subject.references().source(key).is_some();
    match key.as_str().filter(|key| !key.is_empty() && !key.starts_with("arn:") && !is_of_a_task) {
        Some(name) => {
            let source = Block::labelled(["data", "aws_kms_key", &format!("key_{}", short_hash(name, 8))]);
            subject.look_up(source.set("key_id", name), "arn")
        }
        None => key.clone(),
    }
}

/// For data sources that take only filters.
pub(super) fn filtered(subject: &Subject<'_>, source: Block, id: &str) -> Block {
    match subject.id() {
        Value::Null => source
            .nest(subject.mark.finding_tags().into_iter().map(|(key, value)| filter(&format!("tag:{key}"), value))),
        given => source.nest([filter(id, given)]),
    }
}

/// How the ids of a value start, as in `nat`.
pub(super) fn id_prefix(subject: &Subject<'_>, id: &Value) -> String {
    match subject.references().source(id).map(|(_, kind)| kind) {
        Some(NatGateway::KIND) => "nat".into(),
        Some(EgressGateway::KIND) => "eigw".into(),
        Some(SecurityGroup::KIND) => "sg".into(),
        Some(NetworkInterface::KIND) => "eni".into(),
        _ => id.to_string().split('-').next().unwrap_or_default().into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_terraform_cannot_do_stays_with_prov() {
        let catalog = crate::cloud::aws::catalog();
        let unmapped: Vec<_> = catalog.kinds().filter(|kind| (super::PROVIDER.mapping)(kind).is_none()).collect();
        assert_eq!(
            unmapped,
            [
                "aws.holder",
                "aws.karpenter_instance",
                "aws.hosted_zone",
                "aws.folder",
                "aws.published_file",
                "aws.bucket_tenant"
            ]
        );
    }

    #[test]
    fn every_field_is_mapped_or_excused() {
        let catalog = crate::cloud::aws::catalog();
        assert_eq!(crate::terraform::coverage::gaps(&super::PROVIDER, &catalog), [""; 0]);
    }
}
