//! The AWS kinds as resources of Terraform's AWS provider. They carry the marks that a direct apply writes, so that a
//! phase that prov applies can check one that Terraform has.

mod compute;
mod network;
mod services;

use serde_json::json;

use crate::names::short_hash;
use crate::terraform::{Block, Mapping, Provider, References, Subject};
use crate::value::Value;

pub const PROVIDER: Provider = Provider {
    mapping: |kind| network::mapping(kind).or_else(|| compute::mapping(kind)).or_else(|| services::mapping(kind)),
    storage: &["aws.bucket"],
    preamble,
};

/// For a kind that others name only by an id which the manifest gives.
const NAMED_ONLY: Mapping = Mapping { type_name: "", attributes: "", resources: |_| Vec::new(), lookup: None };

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

/// Finds a resource by its id, else by `keys` if they are all given, else by its mark.
fn find(subject: &Subject<'_>, source: Block, id: &str, keys: &str) -> Block {
    let by_keys = source.clone().copy(&subject.spec, keys);
    match subject.get("id") {
        Value::Null if !keys.is_empty() && by_keys.attributes.len() == keys.split(' ').count() => by_keys,
        Value::Null => source.set("tags", subject.mark.finding_tags()),
        given => source.set(id, given),
    }
}

fn filter(name: &str, value: impl Into<Value>) -> Block {
    Block::new("filter").set("name", name).set("values", vec![value.into()])
}

/// The provider takes a key only by its ARN.
fn key_arn(subject: &Subject<'_>, key: &Value) -> Value {
    match key.as_str().filter(|key| !key.is_empty() && !key.starts_with("arn:")) {
        Some(name) => {
            let source = Block::labelled(["data", "aws_kms_key", &format!("key_{}", short_hash(name, 8))]);
            subject.look_up(source.set("key_id", name), "arn")
        }
        None => key.clone(),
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
}
