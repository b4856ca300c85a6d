//! Service accounts, DNS and Cloud Storage.

use super::{described, labelled, mapped, typed};
use crate::cloud::gce::dns::{TTL, claim_name};
use crate::cloud::gce::iam::account::USER_ROLE;
use crate::cloud::gce::iam::policy::member;
use crate::cloud::gce::json::Read;
use crate::cloud::gce::storage::access::{ACL_WRITER, Access};
use crate::cloud::gce::storage::object::{self, Object};
use crate::terraform::{Block, Mapping, Subject};
use crate::value::{Value, field};

const OBJECT: &str = "google_storage_bucket_object";

pub fn mapping(kind: &str) -> Option<Mapping> {
    Some(match kind {
        "gce.service_account" => Mapping {
            lookup: Some(|account, source| source.copy(&account.spec, "account_id=name")),
            ..mapped("google_service_account", "email=id", account)
        },
        "gce.dns_record" => mapped("google_dns_record_set", "id", record),
        "gce.bucket" => mapped("google_storage_bucket", "name=id name", |bucket| {
            let block =
                bucket.resource("name").set("location", bucket.region()).set("uniform_bucket_level_access", true);
            vec![labelled(bucket, block.set("public_access_prevention", "enforced"))]
        }),
        "gce.bucket_access" => mapped(OBJECT, "", access),
        "gce.object" => mapped(OBJECT, "", |file| upload(file, &typed(file))),
        "gce.managed_file" => {
            mapped(OBJECT, "", |file| upload(file, &Object { content: file.text("text").into(), ..typed(file) }))
        }
        _ => return None,
    })
}

fn account(account: &Subject<'_>) -> Vec<Block> {
    let roles = account.get("roles").items().iter().map(|role| {
        let binding =
            account.companion("google_project_iam_member", &account.label(role)).set("project", account.own("project"));
        binding.set("role", role).set("member", account.own("member"))
    });
    let users = account.get("users").items().iter().enumerate().map(|(position, user)| {
        let binding = account.companion("google_service_account_iam_member", &format!("user-{position}"));
        binding.set("service_account_id", account.own("name")).set("role", USER_ROLE).set("member", user)
    });
    [described(account, "account_id=name display_name")].into_iter().chain(roles).chain(users).collect()
}

fn record(record: &Subject<'_>) -> Vec<Block> {
    let set = |block: Block, name: String, sort: &str| {
        block.copy(&record.spec, "managed_zone=zone").set("name", name).set("type", sort)
    };
    let usual_ttl = Value::Int(TTL.into());
    let ttl = record.spec.get("ttl").unwrap_or(&usual_ttl);
    let claim = set(record.companion("google_dns_record_set", "claim"), claim_name(record.text("name")), "TXT");
    vec![
        set(record.resource("rrdatas=addresses"), format!("{}.", record.text("name")), "A").set("ttl", ttl),
        claim.set("ttl", &usual_ttl).set("rrdatas", vec![Value::from(format!("\"{}\"", record.mark.claim()))]),
    ]
}

/// A bucket that does not exist yet will have uniform access.
fn has_acls(subject: &Subject<'_>) -> bool {
    let mut buckets = subject.kept("gce.bucket").filter(|bucket| field(bucket, "name") == subject.get("bucket"));
    buckets.any(|bucket| *field(bucket, "uniform") == Value::Bool(false))
}

fn upload(subject: &Subject<'_>, object: &Object) -> Vec<Block> {
    let own = subject
        .resource("bucket kms_key_name=kms_key")
        .set("name", object.key())
        .set("content", object.content.as_str())
        .set("metadata", object::metadata(&subject.mark, &object.readers, &object.kms_key));
    let readers = object.readers.iter().filter(|_| has_acls(subject)).enumerate().map(|(position, email)| {
        let entry = subject.companion("google_storage_object_access_control", &format!("reader-{position}"));
        let entry = entry.copy(&subject.spec, "bucket").set("object", subject.own("output_name"));
        // A new generation has the bucket's default ACL again.
        let renewal = Block::new("lifecycle").set("replace_triggered_by", vec![subject.own("generation")]);
        entry.set("role", "READER").set("entity", format!("user-{email}")).nest([renewal])
    });
    [own].into_iter().chain(readers).collect()
}

fn access(subject: &Subject<'_>) -> Vec<Block> {
    let access: Access = typed(subject);
    let bind = |role: &str| {
        let binding = subject.companion("google_storage_bucket_iam_member", role).copy(&subject.spec, "bucket");
        binding.set("role", role).set("member", member(&access.account))
    };
    let needs_writer = has_acls(subject) && !access.writes.is_empty();
    let limited = access.bindings().into_iter().filter(|_| !has_acls(subject)).map(|binding| {
        let [title, expression] = ["title", "expression"].map(|name| binding["condition"][name].text());
        bind(&binding["role"].text()).nest([Block::new("condition").set("title", title).set("expression", expression)])
    });
    let marker = upload(subject, &access.marker(needs_writer));
    marker.into_iter().chain(limited).chain(needs_writer.then(|| bind(ACL_WRITER))).collect()
}
