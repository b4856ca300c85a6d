//! How prov asks S3 to encrypt an object. Every object that it writes passes here.

use aws_sdk_s3::operation::put_object::PutObjectOutput;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder as Put;
use aws_sdk_s3::types::ServerSideEncryption;

use crate::resource::{Fault, FaultClass, Outcome};

#[derive(Clone, Copy)]
pub enum Encryption<'a> {
    /// With the KMS key that the user named.
    Kms(&'a str),
    /// With no header, so that the bucket's default applies. If that is denied, SSE-S3 is asked for: a bucket's policy
    /// may demand that header, and the caller may lack the permission to use the default key.
    BucketDefault,
    /// With SSE-S3, whatever the bucket's default, since the object's readers cannot use a KMS key.
    SseS3,
    /// With SSE-S3 unless that is denied. This is for an object with no secret, whose readers may have no KMS key.
    SseS3IfAllowed,
}

impl<'a> Encryption<'a> {
    /// The KMS key, unless it is empty.
    pub fn of(kms_key: &'a str, otherwise: Self) -> Self {
        if kms_key.is_empty() { otherwise } else { Self::Kms(kms_key) }
    }

    /// Sends the request that `put` builds. If a second try is denied too, the fault is that of the first.
    pub async fn send(self, put: impl Fn() -> Put) -> Outcome<PutObjectOutput> {
        let sse_s3 = || put().server_side_encryption(ServerSideEncryption::Aes256);
        let (preferred, fallback) = match self {
            Self::Kms(key) => (put().server_side_encryption(ServerSideEncryption::AwsKms).ssekms_key_id(key), None),
            Self::BucketDefault => (put(), Some(sse_s3())),
            Self::SseS3 => (sse_s3(), None),
            Self::SseS3IfAllowed => (sse_s3(), Some(put())),
        };
        let first = preferred.send().await.map_err(Fault::from);
        let Some(fallback) = fallback.filter(|_| is_denied(&first)) else { return first };
        let second = fallback.send().await.map_err(Fault::from);
        if is_denied(&second) { first } else { second }
    }
}

fn is_denied(outcome: &Outcome<PutObjectOutput>) -> bool {
    outcome.as_ref().is_err_and(|fault| fault.class == FaultClass::Denied)
}
