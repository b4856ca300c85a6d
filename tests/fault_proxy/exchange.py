"""A request and its answer, in terms of botocore's description of the service."""

import dataclasses
import functools
import io
import json
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, urlencode
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import botocore.session
from moto.iam.models import get_account_id_from

SESSION = botocore.session.get_session()
REST_SERVICES = ("s3", "route53")


class Refusal(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        self.code, self.message, self.status = code, message, status


@functools.cache
def service_model(service: str) -> Any:
    return SESSION.get_service_model(service)


class Request:
    def __init__(self, environ: dict[str, Any]) -> None:
        self.environ = environ
        self.body: bytes = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        self.method: str = environ["REQUEST_METHOD"]
        self.path: str = environ["PATH_INFO"]
        scope = [*environ.get("HTTP_AUTHORIZATION", "").split("/"), "", "", "", ""]
        self.key: str = scope[0].rpartition("=")[2]
        self.region: str = scope[2]
        self.service: str = scope[3]
        self.is_rest = self.service in REST_SERVICES or not self.service
        form = environ.get("QUERY_STRING", "") if self.is_rest else self.body.decode()
        self.is_json = "amz-json" in environ.get("CONTENT_TYPE", "")
        self.document: dict[str, Any] = json.loads(self.body or b"{}") if self.is_json else {}
        self.form = {} if self.is_json else dict(parse_qsl(form, keep_blank_values=True))
        if self.service == "elasticloadbalancing":
            self.service = "elb" if self.form.get("Version") == "2012-06-01" else "elbv2"
        target: str = environ.get("HTTP_X_AMZ_TARGET", "").rpartition(".")[2]
        self.action = self.method if self.is_rest else self.form.get("Action", target)
        self.is_write = not self.action.startswith(("Describe", "Get", "List", "Simulate", "GET", "HEAD"))

    @property
    def account(self) -> str:
        """moto puts a caller who has assumed a role in that role's account."""
        return get_account_id_from(self.key)

    @property
    def operation(self) -> Any:
        return service_model(self.service).operation_model(self.action)

    def rewrite(self, **changes: str | None) -> None:
        """Sets parameters, or removes those given as None."""
        self.form = {name: value for name, value in (self.form | changes).items() if value is not None}
        if self.is_rest:
            self.environ["QUERY_STRING"] = urlencode(self.form)
        else:
            self.body = urlencode(self.form).encode()

    def forwarded(self) -> dict[str, Any]:
        return self.environ | {"wsgi.input": io.BytesIO(self.body), "CONTENT_LENGTH": str(len(self.body))}


@dataclasses.dataclass(frozen=True)
class Answer:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @staticmethod
    def error(request: Request, refusal: Refusal) -> "Answer":
        """In the service's own format."""
        if request.is_json:
            document = json.dumps({"__type": refusal.code, "message": refusal.message})
            return Answer(refusal.status, [("Content-Type", "application/x-amz-json-1.1")], document.encode())
        cause = f"<Code>{refusal.code}</Code><Message>{escape(refusal.message)}</Message>"
        number = str(uuid.uuid4())
        body = {
            "ec2": f"<Response><Errors><Error>{cause}</Error></Errors><RequestID>{number}</RequestID></Response>",
            "s3": f"<Error>{cause}<RequestId>{number}</RequestId></Error>",
        }.get(request.service, f"<ErrorResponse><Error>{cause}</Error><RequestId>{number}</RequestId></ErrorResponse>")
        header = "x-amz-request-id" if request.service == "s3" else "x-amzn-requestid"
        return Answer(refusal.status, [("Content-Type", "text/xml"), (header, number)], body.encode())

    def tree(self) -> ElementTree.Element:
        root = ElementTree.fromstring(self.body)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root

    def with_tree(self, root: ElementTree.Element) -> "Answer":
        headers = [(name, value) for name, value in self.headers if name.lower() != "content-length"]
        return Answer(self.status, headers, ElementTree.tostring(root))


def entries(root: ElementTree.Element, tag: str, text: str) -> Iterator[tuple[ElementTree.Element, ...]]:
    """Each entry of the answer's own list whose field `tag` is `text`, with that list."""
    for holder in [*root, *root.findall("*/*")]:
        if holder.tag not in ("item", "member"):
            yield from ((holder, entry) for entry in list(holder) if entry.findtext(tag) == text)
