"""Instance metadata, and calls to S3 and EC2 with the instance's own role. Stock images have no AWS SDK."""

from __future__ import annotations

import hmac
import json
import os
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

from machine import Json, Problem, digest

METADATA = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Denied(Problem):
    """AWS has answered with 403."""


class PreconditionFailed(Problem):
    """AWS has answered with 412."""


def metadata(path: str) -> str:
    ask = urllib.request.Request(f"{METADATA}/latest/api/token", method="PUT")
    ask.add_header("X-aws-ec2-metadata-token-ttl-seconds", "60")
    with DIRECT.open(ask, timeout=5) as answer:
        headers = {"X-aws-ec2-metadata-token": answer.read().decode()}
    with DIRECT.open(
        urllib.request.Request(f"{METADATA}/latest/meta-data/{path}", headers=headers), timeout=5
    ) as answer:
        return str(answer.read().decode())


def parse(xml: bytes) -> ElementTree.Element:
    root = ElementTree.fromstring(xml)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


class Api:
    def __init__(self, settings: Json) -> None:
        self.settings = settings

    def _sign(self, method: str, url: str, service: str, region: str, headers: dict[str, str]) -> dict[str, str]:
        """Signature version 4. `headers` holds the payload's hash."""
        role = metadata("iam/security-credentials/").strip()
        credentials = json.loads(metadata(f"iam/security-credentials/{role}"))
        target, now = urllib.parse.urlsplit(url), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        signed = headers | {"host": target.netloc, "x-amz-date": now, "x-amz-security-token": credentials["Token"]}
        names, scope = ";".join(sorted(signed)), [now[:8], region, service, "aws4_request"]
        lines = "".join(f"{name}:{value}\n" for name, value in sorted(signed.items()))
        request = "\n".join([method, target.path, target.query, lines, names, headers["x-amz-content-sha256"]])
        key = f"AWS4{credentials['SecretAccessKey']}".encode()
        for part in [*scope, "\n".join(["AWS4-HMAC-SHA256", now, "/".join(scope), digest(request.encode())])]:
            key = hmac.digest(key, part.encode(), "sha256")
        credential = "/".join([credentials["AccessKeyId"], *scope])
        return signed | {
            "authorization": f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={key.hex()}"
        }

    def call(
        self, method: str, service: str, region: str, path: str, body: bytes | Path, headers: dict[str, str]
    ) -> bytes:
        default = os.environ.get("AWS_ENDPOINT_URL", f"https://{service}.{region}.{self.settings['domain']}")
        url = os.environ.get(f"AWS_ENDPOINT_URL_{service.upper()}", default).rstrip("/") + path
        headers = self._sign(method, url, service, region, headers | {"x-amz-content-sha256": digest(body)})
        try:
            if isinstance(body, Path):
                with body.open("rb") as file:
                    headers["content-length"] = str(body.stat().st_size)
                    answer = urllib.request.urlopen(
                        urllib.request.Request(url, file, headers, method=method), timeout=60
                    )
            else:
                answer = urllib.request.urlopen(
                    urllib.request.Request(url, body or None, headers, method=method), timeout=60
                )
            with answer:
                return bytes(answer.read())
        except urllib.error.HTTPError as error:
            # Only the code: an error about a signature repeats the request, with its token.
            code = error.read().decode(errors="replace").partition("<Code>")[2].partition("<")[0]
            problem = {403: Denied, 412: PreconditionFailed}.get(error.code, Problem)
            raise problem(f"{service} {method} {path}: {error.code} {code}") from None

    def ec2(self, action: str, parameters: dict[str, str]) -> ElementTree.Element:
        body = urllib.parse.urlencode({"Action": action, "Version": "2016-11-15"} | parameters).encode()
        form = {"content-type": "application/x-www-form-urlencoded"}
        try:
            return parse(self.call("POST", "ec2", self.settings["region"], "/", body, form))
        except Problem as error:
            raise Problem(f"{action}: {error}") from None
