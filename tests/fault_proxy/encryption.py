"""S3's default encryption, and bucket policies about encryption. moto applies neither to an upload."""

from typing import Any
from urllib.parse import unquote

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from . import policies
from .exchange import Refusal, Request
from .policies import Question
from .weather import Weather

ALGORITHM = "HTTP_X_AMZ_SERVER_SIDE_ENCRYPTION"
KEY = "HTTP_X_AMZ_SERVER_SIDE_ENCRYPTION_AWS_KMS_KEY_ID"


def check_bucket_policy(request: Request, policy: dict[str, Any], arn: str) -> None:
    """The condition key holds the request's header, and is absent without one."""
    given = request.environ.get(ALGORITHM)
    question = Question("s3:PutObject", arn, {"s3:x-amz-server-side-encryption": [given]} if given else {})
    for statement in policy.get("Statement", []):
        if statement["Effect"] == "Deny" and policies.applies(statement, question):
            raise Refusal("AccessDenied", "s3:PutObject meets an explicit deny in a resource-based policy", 403)


def check_key_use(request: Request, action: str, key: str, arn: str) -> None:
    """S3 calls KMS with the caller's permissions."""
    context = {"kms:ViaService": [f"s3.{request.region}.amazonaws.com"], "kms:EncryptionContext:aws:s3:arn": [arn]}
    if not policies.allows(policies.by_key(request.key), Question(action, key, context)):
        raise Refusal("AccessDenied", f"not authorized to perform {action} on {key}", 403)


def admit(request: Request, weather: Weather) -> None:
    """Refuses what S3 would, and gives an upload that names no encryption the bucket's default."""
    name, _, path = unquote(request.path).strip("/").partition("/")
    bucket = s3_backends[DEFAULT_ACCOUNT_ID]["aws"].buckets.get(name)
    if request.service != "s3" or not bucket or not path or "tagging" in request.form:
        return
    arn = f"arn:aws:s3:::{name}/{path}"
    if request.method == "PUT":
        check_bucket_policy(request, weather.bucket_policies.get(name, {}), arn)

    rule = (bucket.encryption or {}).get("Rule", {})
    default_key = rule.get("ApplyServerSideEncryptionByDefault", {}).get("KMSMasterKeyID")
    if not default_key:
        return
    if request.method == "PUT" and ALGORITHM not in request.environ:
        if weather.rights:
            check_key_use(request, "kms:GenerateDataKey", default_key, arn)
        request.environ |= {ALGORITHM: "aws:kms", KEY: default_key}
    stored = bucket.keys.get(path)
    if request.method == "GET" and weather.rights and getattr(stored, "kms_key_id", None) == default_key:
        check_key_use(request, "kms:Decrypt", default_key, arn)
