//! Terraform's Google provider, and what the kinds' mappings share. Resources carry the labels and descriptions that a
//! direct apply writes, so that a phase that prov applies can check one that Terraform has.

use serde_json::json;

use super::storage::bucket::Bucket;
use super::storage::kms_key::KmsKey;
use super::{KINDS, marks};
use crate::cloud::kind::{Kind, from_map};
use crate::resource::FieldName;
use crate::terraform::{Attribute, Block, Provider, References, Subject};
use crate::value::Value;

pub const PROVIDER: Provider =
    Provider { mapping: |kind| KINDS.mapping(kind), storage: &[Bucket::KIND, KmsKey::KIND], preamble };

fn preamble(_: &References, region: &str, project: &str) -> Vec<Block> {
    let version = Value::from(json!({"source": "hashicorp/google", "version": "~> 7.0"}));
    let terraform = Block::new("terraform").set("required_version", ">= 1.6");
    let provider = Block::labelled(["provider", "google"]).set("project", project).set("region", region);
    vec![
        terraform.nest([Block::new("required_providers").set("google", version)]),
        // On a template's machines, the provider's own label would differ from what prov expects.
        provider.set("add_terraform_attribution_label", false),
    ]
}

/// Finds a resource by its id, else by `keys`.
pub(super) fn find(subject: &Subject<'_>, source: Block, keys: &[Attribute]) -> Block {
    match subject.id().as_str().unwrap_or_default().split('/').collect::<Vec<_>>()[..] {
        ["projects", project, "global", _, name] => source.set("project", project).set("name", name),
        ["projects", project, scope, place, _, name] => {
            source.set("project", project).set(scope.trim_end_matches('s'), place).set("name", name)
        }
        _ => source.copy(&subject.spec, keys),
    }
}

/// The task's resource, with its claim.
pub(super) fn described(subject: &Subject<'_>, attributes: &[Attribute]) -> Block {
    subject.resource(attributes).set("description", marks::description(&subject.mark))
}

/// Such a resource has no description: its claim changes with its labels, and a new description would replace it.
pub(super) fn labelled(subject: &Subject<'_>, block: Block) -> Block {
    block.set("labels", marks::labels(&subject.mark, &subject.texts(FieldName("labels"))))
}

/// The spec as its kind's struct, with placeholders in its texts.
pub(super) fn typed<K: Kind + Default>(subject: &Subject<'_>) -> K {
    from_map(&subject.spec).unwrap_or_default()
}

pub(super) fn ignoring(subject: &Subject<'_>, attributes: &[&str]) -> Block {
    let names: Vec<Value> = attributes.iter().map(|name| subject.references().name(*name)).collect();
    Block::new("lifecycle").set("ignore_changes", names)
}

pub(super) fn disk_key(key: &Value) -> Option<Block> {
    Block::new("disk_encryption_key").set("kms_key_self_link", key).unless_empty()
}

#[cfg(test)]
mod tests {
    use crate::resource::Role;

    #[test]
    fn only_the_folder_of_what_prov_makes_stays_with_it() {
        let catalog = crate::cloud::gce::catalog();
        let made = catalog.schemas.iter().filter(|schema| schema.role == Role::Managed).map(|schema| schema.kind);
        assert_eq!(made.filter(|kind| (super::PROVIDER.mapping)(kind).is_none()).collect::<Vec<_>>(), ["gce.folder"]);
    }

    #[test]
    fn every_field_is_mapped_or_excused() {
        let catalog = crate::cloud::gce::catalog();
        assert_eq!(crate::terraform::coverage::gaps(&super::PROVIDER, &catalog), [""; 0]);
    }
}
