"""Applies one cluster on moto, in an account of its own, and records the answers to the reads of its `status`."""

import dataclasses
import functools
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path.append(str(REPOSITORY / "scripts"))

import emulator
from fault_proxy.exchange import Request
from moto.core.base_backend import BackendDict
from replay import Answer, Call, environment
from werkzeug.test import run_wsgi_app

EXAMPLE = "demo.example.com"
FIRST_ACCOUNT = 100_000_000_000


@dataclasses.dataclass
class Recording:
    # The cluster's part of the state store, by path.
    files: dict[str, bytes]
    answers: dict[Call, Answer]


class Recorder:
    """A WSGI application in front of moto."""

    def __init__(self) -> None:
        self.proxy = emulator.moto_behind_proxy()
        self.answers: dict[Call, Answer] = {}
        self.endpoint = emulator.serve(self)

    def __call__(self, environ: dict[str, Any], start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        parts, status, headers = run_wsgi_app(self.proxy, request.forwarded(), buffered=True)
        body = b"".join(parts)
        # A role's credentials must outlast the recording.
        lasting = re.sub(rb"<Expiration>\d{4}", b"<Expiration>2096", body) if request.service == "sts" else body
        call = Call(request.key, request.method, environ["REQUEST_URI"], request.body)
        self.answers[call] = Answer(status, list(headers), lasting)
        start_response(status, list(headers))
        return [body]


@functools.cache
def recorder() -> Recorder:
    """Each process has one moto."""
    return Recorder()


def manifest(name: str, account: int) -> str:
    roles = dict.fromkeys(["iam", "network", "cluster"], f"arn:aws:iam::{account}:role/prov")
    example = (REPOSITORY / "examples/cluster.yaml").read_text().replace(EXAMPLE, name)
    return example.replace("\nspec:\n", f"\nspec:\n  prov: {json.dumps({'roles': roles})}\n", 1)


def record(prov: str, number: int) -> Recording:
    cloud = recorder()
    BackendDict.reset()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "cluster.yaml").write_text(manifest(f"c{number:03}.example.com", FIRST_ACCOUNT + number))
        for words in ["update cluster -f cluster.yaml --yes", "status --detailed-exitcode --max-task-duration 5m"]:
            cloud.answers = {}
            command = [prov, *words.split(), "--state=state"]
            ran = subprocess.run(
                command, env=environment(home, cloud.endpoint), cwd=home, capture_output=True, check=False
            )
            assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()
        store = Path(home, "state")
        files = {str(path.relative_to(store)): path.read_bytes() for path in store.rglob("*") if path.is_file()}
    return Recording(files, cloud.answers)
