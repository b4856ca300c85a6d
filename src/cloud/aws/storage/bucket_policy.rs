//! A bucket has one policy, which prov shares with others. Its own statements are those that a task has or had, and
//! the rest are foreign.

use serde_json::json;

use crate::cloud::aws::iam::statements;
use crate::cloud::aws::kind::prelude::*;
use crate::resource::compare::canonical_policy;
use crate::resource::{FaultClass, Found, unchecked};

pub const READ: &str = "s3:GetBucketPolicy";

/// Null, if the bucket has none.
async fn read(aws: &Aws, bucket: &str) -> Outcome<Value> {
    let Some(client) = aws.s3_if_exists(bucket).await? else { return Ok(Value::Null) };
    let answer = client.get_bucket_policy().bucket(bucket).send().await.or_absent()?;
    let Some(document) = answer.and_then(|answer| answer.policy) else { return Ok(Value::Null) };
    serde_json::from_str(&document)
        .map_err(|error| Fault::fatal(format!("S3 returned a policy that is not JSON: {error}")))
}

/// S3 keeps each `Sid` unique, so a statement that someone has edited is still known by it.
fn is_among(statement: &Value, others: &[Value]) -> bool {
    let id = statement.at("Sid");
    let is_the_same = |other: &Value| {
        (!id.is_empty() && id == other.at("Sid")) || canonical_policy(statement) == canonical_policy(other)
    };
    others.iter().any(is_the_same)
}

/// Whether AWS has added it to deliver flow logs, which would stop without it.
fn delivers_logs(statement: &Value) -> bool {
    let statement = canonical_policy(statement);
    let principal = Value::from(json!({"Service": "delivery.logs.amazonaws.com"}));
    let mut is_harmless = true;
    statement.at("Action").visit_leaves(&mut |action| {
        is_harmless &= matches!(action.as_str(), Some("s3:PutObject" | "s3:GetBucketAcl" | "s3:ListBucket"));
    });
    let has_its_id = statement.at("Sid").as_str().is_some_and(|id| id.starts_with("AWSLogDelivery"));
    has_its_id && is_harmless && *statement.at("Principal") == principal
}

/// The bucket's policy with only the statements that one of `wanted` has. Null, if there are none.
pub async fn own_part(aws: &Aws, bucket: &str, wanted: &[&Value]) -> Outcome<Value> {
    let known: Vec<Value> = wanted.iter().flat_map(|policy| statements::of(policy)).collect();
    let mut own = statements::of(&read(aws, bucket).await?);
    own.retain(|statement| is_among(statement, &known));
    if own.is_empty() {
        return Ok(Value::Null);
    }
    // `Version` and `Id` belong to all who share the policy, so they never count as a difference.
    let mut document = wanted.iter().find_map(|policy| policy.as_map()).cloned().unwrap_or_default();
    document.insert("Statement".to_owned(), own.into());
    Ok(document.into())
}

/// Puts the statements of `new` in the place of those of `old`. All others stay.
pub async fn replace(aws: &Aws, bucket: &str, old: &Value, new: &Value) -> Outcome {
    let replaced = [statements::of(old), statements::of(new)].concat();
    let policy = read(aws, bucket).await?;
    let mut all = statements::of(&policy);
    all.retain(|statement| !is_among(statement, &replaced));
    all.extend(statements::of(new));
    write(aws, bucket, if policy.is_empty() { new } else { &policy }, all).await
}

/// Writes `policy` with other statements. S3 takes no policy without any.
async fn write(aws: &Aws, bucket: &str, policy: &Value, statements: Vec<Value>) -> Outcome {
    let client = aws.s3(bucket).await?;
    if statements.is_empty() {
        return client.delete_bucket_policy().bucket(bucket).send().await.or_gone();
    }
    let mut document = policy.as_map().cloned().unwrap_or_default();
    document.insert("Statement".to_owned(), statements.into());
    client.put_bucket_policy().bucket(bucket).policy(Value::from(document).to_string()).send().await?;
    Ok(())
}

/// Each addition has its statement as its handle.
pub async fn inspect(aws: &Aws, bucket: &mut Found) -> Outcome {
    let addition = |statement: &Value| {
        let what = format!("bucket policy statement, which {}", statements::describe(std::slice::from_ref(statement)));
        Addition::new(&what, canonical_policy(statement))
    };
    let own = statements::of(field(&bucket.values, "policy"));
    let name = bucket.id().to_owned();
    match read(aws, &name).await {
        Ok(policy) => {
            let mut foreign = statements::of(&policy);
            foreign.retain(|statement| !is_among(statement, &own) && !delivers_logs(statement));
            bucket.set_additions(&foreign.iter().map(addition).collect::<Vec<_>>());
        }
        Err(fault) if fault.class == FaultClass::Denied => bucket.set_unchecked(unchecked(READ, "bucket policies")),
        Err(fault) => return Err(fault),
    }
    Ok(())
}

/// The other statements stay, since the user may have listed them as exceptions.
pub async fn remove(aws: &Aws, bucket: &str, addition: &Addition) -> Outcome {
    let policy = read(aws, bucket).await?;
    if policy.is_empty() {
        return Ok(());
    }
    let mut kept = statements::of(&policy);
    kept.retain(|statement| canonical_policy(statement) != addition.handle);
    write(aws, bucket, &policy, kept).await
}
