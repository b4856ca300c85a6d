//! prov gives its buckets no policy, so each statement of one is someone else's.

use crate::cloud::aws::iam::statements;
use crate::cloud::aws::kind::prelude::*;
use crate::resource::compare::canonical_policy;
use crate::resource::{FaultClass, Found, unchecked};
use crate::value::Value;

pub const READ: &str = "s3:GetBucketPolicy";

/// Null, if the bucket has none.
async fn read(aws: &Aws, bucket: &str) -> Outcome<Value> {
    let Some(client) = aws.s3_if_exists(bucket).await? else { return Ok(Value::Null) };
    let answer = client.get_bucket_policy().bucket(bucket).send().await.or_absent()?;
    let Some(document) = answer.and_then(|answer| answer.policy) else { return Ok(Value::Null) };
    serde_json::from_str(&document)
        .map_err(|error| Fault::fatal(format!("S3 returned a policy that is not JSON: {error}")))
}

/// Each addition has its statement as its handle.
pub async fn inspect(aws: &Aws, bucket: &mut Found) -> Outcome {
    let addition = |statement: &Value| {
        let what = format!("bucket policy statement, which {}", statements::describe(std::slice::from_ref(statement)));
        Addition::new(&what, canonical_policy(statement))
    };
    let name = bucket.id().to_owned();
    match read(aws, &name).await {
        Ok(policy) => bucket.set_additions(&statements::of(&policy).iter().map(addition).collect::<Vec<_>>()),
        Err(fault) if fault.class == FaultClass::Denied => bucket.set_unchecked(unchecked(READ, "bucket policies")),
        Err(fault) => return Err(fault),
    }
    Ok(())
}

/// The other statements stay, since the user may have listed them as exceptions.
pub async fn remove(aws: &Aws, bucket: &str, addition: &Addition) -> Outcome {
    let policy = read(aws, bucket).await?;
    let Some(mut document) = policy.as_map().cloned() else { return Ok(()) };
    let mut kept = statements::of(&policy);
    kept.retain(|statement| canonical_policy(statement) != addition.handle);

    let client = aws.s3(bucket).await?;
    if kept.is_empty() {
        return client.delete_bucket_policy().bucket(bucket).send().await.or_gone();
    }
    document.insert("Statement".to_owned(), kept.into());
    client.put_bucket_policy().bucket(bucket).policy(Value::from(document).to_string()).send().await?;
    Ok(())
}
