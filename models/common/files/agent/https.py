"""JSON over TLS, for etcd and the Kubernetes API."""

from __future__ import annotations

import http.client
import json
import ssl
import urllib.error
import urllib.request
from pathlib import Path

from machine import Json, Problem


class Refused(Problem):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(
        self, url: str, authority: Path, certificate: tuple[Path, Path] | None = None, token: str = ""
    ) -> None:
        context = ssl.create_default_context(cafile=authority)
        # Python 3.13 demands key identifiers, which the CA of an old kops cluster lacks and Kubernetes does without.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if certificate:
            context.load_cert_chain(*certificate)
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"} if token else {}
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )

    def open(self, method: str, path: str, body: Json = None, timeout: int = 10) -> http.client.HTTPResponse:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self.headers | {"Content-Type": kind}, method=method)
        try:
            answer: http.client.HTTPResponse = self.opener.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            # An answer about a secret may quote it.
            detail = "" if "/secrets" in path else error.read().decode(errors="replace")[:300]
            raise Refused(
                f"{method} {self.url}{path.partition('/secrets')[0]}: {error.code} {detail}", error.code
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise Problem(f"{self.url}: {error}") from None
        return answer

    def call(self, method: str, path: str, body: Json = None) -> Json:
        with self.open(method, path, body) as answer:
            return json.load(answer)

    def find(self, path: str) -> Json:
        try:
            return self.call("GET", path)
        except Refused as error:
            if error.status == 404:
                return None
            raise
