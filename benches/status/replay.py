"""Answers recorded calls after a fixed delay, any number at once, and serves a state store as a bucket."""

import asyncio
import re
import threading
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

LATENCY = 0.05
BUCKET = "fleet-state"
# These describe one connection, and not the answer.
HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "date"}


class Call(NamedTuple):
    # The access key, which tells the accounts apart.
    key: str
    method: str
    target: str
    body: bytes


class Answer(NamedTuple):
    status: str
    headers: list[tuple[str, str]]
    body: bytes

    def encode(self) -> bytes:
        lines = [f"HTTP/1.1 {self.status}", f"Content-Length: {len(self.body)}"]
        lines += [f"{name}: {value}" for name, value in self.headers if name.lower() not in HOP_HEADERS]
        return "\r\n".join([*lines, "", ""]).encode() + self.body


def environment(home: str, endpoint: str) -> dict[str, str]:
    credentials = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
    return credentials | {"HOME": home, "AWS_ENDPOINT_URL": endpoint}


class Replay:
    def __init__(self, answers: dict[Call, Answer], files: dict[str, bytes]) -> None:
        self.answers = {call: answer.encode() for call, answer in answers.items()}
        self.files = files
        self.calls = 0
        self.unrecorded: list[Call] = []
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(loop.create_server(lambda: Connection(self), "127.0.0.1", 0, backlog=4096))
        self.endpoint = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def answer(self, call: Call) -> bytes:
        self.calls += 1
        if call.target.startswith(f"/{BUCKET}") and call.method in ("GET", "HEAD"):
            return self.from_bucket(call).encode()
        if call not in self.answers:
            self.unrecorded.append(call)
            return Answer("400 Bad Request", [], b"").encode()
        return self.answers[call]

    def from_bucket(self, call: Call) -> Answer:
        if call.method == "HEAD":
            return Answer("200 OK", [], b"")
        address = urlsplit(call.target)
        path = unquote(address.path).removeprefix(f"/{BUCKET}").removeprefix("/")
        if not path:
            (prefix,) = parse_qs(address.query)["prefix"]
            keys = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in self.files if key.startswith(prefix))
            return Answer("200 OK", [], f"<ListBucketResult>{keys}</ListBucketResult>".encode())
        if path not in self.files:
            return Answer("404 Not Found", [], b"<Error><Code>NoSuchKey</Code></Error>")
        return Answer("200 OK", [("ETag", '"1"')], self.files[path])


class Connection(asyncio.Protocol):
    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self.received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        """A client sends no second request before it has the first answer."""
        self.received += data
        head, is_whole, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"\ncontent-length: (\d+)", head)
        if not is_whole or (length and len(body) < int(length[1])):
            return
        self.received = b""
        method, target, _ = head.decode().split(" ", 2)
        key = re.search(rb"Credential=(\w+)", head)
        answer = self.replay.answer(Call(key[1].decode() if key else "", method, target, body))
        asyncio.get_running_loop().call_later(LATENCY, self.transport.write, answer)
