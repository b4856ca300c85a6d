//! Sorts the SDK's errors by whether time can cure them.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_types::request_id::RequestId;

use crate::resource::{Fault, FaultClass, Outcome};

/// What prov only refers to, as error codes spell it.
const NEVER_MADE: [&str; 9] =
    ["AMI", "Certificate", "SSLPolicy", "KMS", "PrefixList", "TransitGateway", "Peering", "VpnGateway", "HostedZone"];

pub(super) fn classify(code: &str, message: &str, status: u16) -> FaultClass {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match code {
        "Throttling"
        | "ThrottlingException"
        | "RequestLimitExceeded"
        | "RequestThrottled"
        | "SlowDown"
        | "TooManyRequestsException"
        | "PriorRequestNotComplete"
        | "DependencyThrottle"
        | "ResourceContention" => FaultClass::Throttled,
        "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" | "NotAuthorizedException" => {
            FaultClass::Denied
        }
        "RequestTimeout" | "InternalError" | "InternalFailure" | "ServiceUnavailable" | "Unavailable" => {
            FaultClass::Transient
        }
        "DependencyViolation"
        | "DeleteConflict"
        | "ScalingActivityInProgress"
        | "ConcurrentModification"
        | "ConcurrentModificationException"
        | "ConcurrentTagAccess"
        | "IncorrectState"
        | "InvalidState"
        | "IncorrectModificationState"
        | "OperationAborted"
        | "BucketNotEmpty"
        | "InvalidVpcState" => FaultClass::NotYet,
        // A target group stays with its load balancer for a while after that was deleted.
        "TargetGroupAssociationLimit" => FaultClass::NotYet,
        // SQS keeps the name of a deleted queue for a minute.
        _ if code.ends_with("QueueDeletedRecently") => FaultClass::NotYet,
        "QueueDoesNotExist" | "AWS.SimpleQueueService.NonExistentQueue" => FaultClass::Unseen,
        "QueueNameExists" => FaultClass::Exists,
        // EC2 learns of a new profile well after IAM lists it, and so of the role that an account's first group gets.
        "ValidationError" | "InvalidParameterValue"
            if says(&["Invalid IAM Instance Profile", "Invalid IamInstanceProfile", "AWSServiceRoleFor"]) =>
        {
            FaultClass::NotYet
        }
        "ValidationError" if says(&["image id", "image ID"]) => FaultClass::Fatal,
        "ValidationError" if says(&["does not exist", "not found", "Target Groups may not be valid"]) => {
            FaultClass::Unseen
        }
        // These are about a gateway that was attached a moment ago.
        "InvalidParameterValue" if says(&["network gateway igw-"]) => FaultClass::Unseen,
        "Gateway.NotAttached" | "InvalidSubnet" | "InvalidSecurityGroup" | "InvalidVPCId" => FaultClass::Unseen,
        // S3 and KMS learn of a new role well after IAM lists it.
        "MalformedPolicy" | "MalformedPolicyDocumentException" if says(&["nvalid principal"]) => FaultClass::Unseen,
        "NoSuchEntity" if says(&[":policy/"]) => FaultClass::Unknown,
        "InvalidSubnet.Conflict"
        | "BucketAlreadyOwnedByYou"
        | "Resource.AlreadyAssociated"
        | "ConflictingDomainExists"
        | "CidrConflict" => FaultClass::Exists,
        // A profile holds one role.
        "LimitExceeded" if says(&["InstanceSessionsPerInstanceProfile"]) => FaultClass::Exists,
        "InvalidChangeBatch" if says(&["already exists"]) => FaultClass::Exists,
        "InvalidChangeBatch" if says(&["not found"]) => FaultClass::Unseen,
        // prov makes attachments, although it makes no transit gateway.
        "InvalidTransitGatewayAttachmentID.NotFound" => FaultClass::Unseen,
        // No try of ours led to these: the bucket is another account's.
        "BucketAlreadyExists" | "DuplicateTagKeys" => FaultClass::Fatal,
        _ if code.ends_with("InUse") => FaultClass::NotYet,
        _ if code.contains("NotFound") || code.starts_with("NoSuch") => {
            if NEVER_MADE.iter().any(|sort| code.contains(sort)) { FaultClass::Unknown } else { FaultClass::Unseen }
        }
        _ if code.contains("Duplicate") || code.contains("AlreadyExists") => FaultClass::Exists,
        _ if status == 429 => FaultClass::Throttled,
        _ if status >= 500 && status != 501 => FaultClass::Transient,
        "" if status == 403 => FaultClass::Denied,
        _ => FaultClass::Fatal,
    }
}

/// `ec2:CreateVpc` for the type `aws_sdk_ec2::operation::create_vpc::CreateVpcError`.
fn action<E>() -> String {
    let path = std::any::type_name::<E>();
    let service = path.split("::").next().unwrap_or_default().trim_start_matches("aws_sdk_").trim_end_matches("v2");
    let service = if service == "eventbridge" { "events" } else { service };
    format!("{service}:{}", path.rsplit("::").next().unwrap_or_default().trim_end_matches("Error"))
}

pub(super) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn without_answer(action: &str, error: &(dyn Error + 'static), is_local: bool) -> Fault {
    let last = causes(error).last().map(ToString::to_string).unwrap_or_default();
    match causes(error).find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => {
            Fault::fatal("found no AWS credentials: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        }
        Some(_) => Fault::fatal(format!("cannot load the AWS credentials: {last}")),
        None if causes(error)
            .any(|cause| cause.to_string().contains("(Connect)") || cause.to_string().contains("connect timeout")) =>
        {
            let message = format!(
                "{action}: cannot reach the endpoint: {last}; check the network, the region and AWS_ENDPOINT_URL"
            );
            Fault::new(FaultClass::Unreachable, message)
        }
        None if is_local => Fault::fatal(format!("{action}: cannot make the request: {last}")),
        None => Fault::new(FaultClass::Transient, format!("{action}: no answer: {last}")),
    }
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E, HttpResponse>> for Fault {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let action = action::<E>();
        let (SdkError::ServiceError(_), Some(response)) = (&error, error.raw_response()) else {
            let is_local = match &error {
                SdkError::DispatchFailure(failure) => {
                    failure.is_user()
                        || failure
                            .as_connector_error()
                            .is_some_and(|cause| causes(cause).any(|inner| inner.to_string().contains("endpoint")))
                }
                other => matches!(other, SdkError::ConstructionFailure(_)),
            };
            return without_answer(&action, &error, is_local);
        };
        let (code, status) = (error.code().unwrap_or_default(), response.status().as_u16());
        // The rest is an encoded blob that only sts:DecodeAuthorizationMessage can read.
        let said = error.message().unwrap_or_default().split(" Encoded authorization").next().unwrap_or_default();
        let class = if code.is_empty() && status == 200 { FaultClass::Transient } else { classify(code, said, status) };
        let parts = [action, if code.is_empty() { format!("HTTP {status}") } else { code.to_owned() }, said.to_owned()];
        let mut message = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ");
        message.extend(error.request_id().or(response.request_id()).map(|id| format!(" (request {id})")));
        Self { class, code: code.to_owned(), message }
    }
}

impl From<BuildError> for Fault {
    fn from(error: BuildError) -> Self {
        Self::fatal(error.to_string())
    }
}

pub trait Absent<T> {
    /// Reads "there is no such resource" as an answer.
    fn or_absent(self) -> Outcome<Option<T>>;

    /// Reads one error code as "it is so already".
    fn or_already(self, code: &str) -> Outcome;

    /// For deletes, which have succeeded if there is nothing to delete.
    fn or_gone(self) -> Outcome
    where
        Self: Sized,
    {
        self.or_absent().map(drop)
    }
}

impl<T, E: Into<Fault>> Absent<T> for Result<T, E> {
    fn or_absent(self) -> Outcome<Option<T>> {
        self.map(Some).map_err(Into::into).or_else(|fault| {
            if matches!(fault.class, FaultClass::Unseen | FaultClass::Unknown) { Ok(None) } else { Err(fault) }
        })
    }

    fn or_already(self, code: &str) -> Outcome {
        self.map(drop).map_err(Into::into).or_else(|fault| if fault.code == code { Ok(()) } else { Err(fault) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_time_can_cure_is_retried() {
        for (code, status, class) in [
            ("RequestLimitExceeded", 503, FaultClass::Throttled),
            ("InvalidVpcID.NotFound", 400, FaultClass::Unseen),
            ("InvalidNetworkInterface.InUse", 400, FaultClass::NotYet),
            ("InvalidGroup.Duplicate", 400, FaultClass::Exists),
            ("UnauthorizedOperation", 403, FaultClass::Denied),
            ("InvalidClientTokenId", 403, FaultClass::Fatal),
            ("VpcLimitExceeded", 400, FaultClass::Fatal),
            ("InvalidParameterValue", 400, FaultClass::Fatal),
            ("AWS.SimpleQueueService.NonExistentQueue", 400, FaultClass::Unseen),
            ("AWS.SimpleQueueService.QueueDeletedRecently", 400, FaultClass::NotYet),
            ("", 502, FaultClass::Transient),
        ] {
            assert_eq!(classify(code, "", status), class, "{code}");
        }
    }

    #[test]
    fn a_new_resource_is_waited_for_and_a_wrong_name_is_not() {
        for (code, message, class) in [
            ("TargetGroupNotFound", "", FaultClass::Unseen),
            ("CertificateNotFound", "", FaultClass::Unknown),
            ("InvalidAMIID.NotFound", "", FaultClass::Unknown),
            ("NoSuchEntity", "The role with name nodes cannot be found.", FaultClass::Unseen),
            ("NoSuchEntity", "Policy arn:aws:iam::aws:policy/Typo does not exist", FaultClass::Unknown),
            ("ValidationError", "Provided Target Groups may not be valid.", FaultClass::Unseen),
            ("ValidationError", "The image id '[ami-1]' does not exist", FaultClass::Fatal),
            ("ValidationError", "The specified instance type is not valid", FaultClass::Fatal),
            ("LimitExceeded", "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1", FaultClass::Exists),
            ("LimitExceeded", "Cannot exceed quota for PoliciesPerRole: 10", FaultClass::Fatal),
            ("DuplicateTagKeys", "", FaultClass::Fatal),
        ] {
            assert_eq!(classify(code, message, 400), class, "{code}: {message}");
        }
    }

    #[test]
    fn errors_name_the_iam_action() {
        use aws_sdk_elasticloadbalancingv2::operation::add_tags::AddTagsError;
        assert_eq!(action::<AddTagsError>(), "elasticloadbalancing:AddTags");
    }
}
