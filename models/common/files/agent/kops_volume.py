"""A volume of kops's etcd-manager: what is on it, and a copy of that.

The file `state` describes the cluster, and etcd's data is in `data/<cluster token>/member`.
"""

from __future__ import annotations

import os
import re
import shutil
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

import ext4
from machine import Problem

VARINT, LENGTH_DELIMITED = 0, 2
# The numbers of the fields in etcd-manager's messages EtcdState, EtcdCluster and EtcdNode.
CLUSTER, VERSION, QUARANTINED = 2, 3, 4
TOKEN, NODES = 5, 7
NAME, PEER_URLS, CLIENT_URLS = 1, 2, 3


@dataclass(frozen=True)
class State:
    """What the file says of one member."""

    token: str
    version: str
    name: str
    peer_host: str
    peer_port: int
    client_port: int

    def host_of(self, name: str) -> str:
        """The file lists the members that there were when this one joined, so the others' hosts are derived."""
        return name + self.peer_host.removeprefix(self.name)


def member_name(cluster: str, member: str) -> str:
    return f"etcd-{member}" if cluster == "main" else f"etcd-{cluster}-{member}"


def has_layout(folder: Path) -> bool:
    return (folder / "state").is_file() or any(folder.glob("data/*/member"))


def varint(message: bytes, start: int) -> tuple[int, int]:
    """Returns the number, and where the next thing starts."""
    end = start
    while message[end] & 0x80:
        end += 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(message[start : end + 1])), end + 1


def values(message: bytes, number: int) -> list[bytes]:
    """Those of one field of a protobuf message. A varint stays in its encoding."""
    found, position = [], 0
    while position < len(message):
        key, start = varint(message, position)
        value, position = varint(message, start)
        if key & 7 == LENGTH_DELIMITED:
            start, position = position, position + value
        if key & 7 not in (VARINT, LENGTH_DELIMITED) or position > len(message):
            raise ValueError("not a message of etcd-manager")
        if key >> 3 == number:
            found.append(message[start:position])
    return found


def text(message: bytes, number: int) -> str:
    return values(message, number)[0].decode()


def parse_state(content: bytes, name: str) -> State:
    try:
        if not (clusters := values(content, CLUSTER)):
            raise Problem("etcd-manager has stopped its member, or never started one")
        if values(content, QUARANTINED) not in ([], [b"\0"]):
            raise Problem("its member is quarantined, as in the middle of a restore or an upgrade")
        nodes = {text(node, NAME): node for node in values(clusters[0], NODES)}
        if name not in nodes:
            raise Problem(f"it is not the volume of {name}, but of one of {', '.join(sorted(nodes))}")
        peer, client = (urllib.parse.urlsplit(text(nodes[name], urls)) for urls in (PEER_URLS, CLIENT_URLS))
        if peer.scheme != "https" or not (peer.hostname or "").startswith(f"{name}.") or not peer.port:
            raise Problem(f"its peer URL is {peer.geturl()}, and kops's have the form https://{name}.DOMAIN:PORT")
        token = text(clusters[0], TOKEN)
        if not re.fullmatch(r"[\w=-]+", token) or not client.port:
            raise ValueError("not what etcd-manager writes")
        return State(token, text(content, VERSION), name, str(peer.hostname), peer.port, client.port)
    except (IndexError, ValueError):
        raise Problem("its file `state` is damaged") from None


def copy(device: Path, name: str, minor_version: str, target: Path) -> None:
    """Makes the folder `target` in one step, with `state` and etcd's `member` in it."""
    draft = target.with_name(f"{target.name}.draft")
    if draft.exists():
        shutil.rmtree(draft)
    draft.mkdir(mode=0o700)
    image = draft / "replayed.img"
    source = ext4.settled(device, image)
    ext4.extract(source, "/state", draft)
    state = parse_state((draft / "state").read_bytes(), name)
    if not state.version.startswith(f"{minor_version}."):
        raise Problem(f"its data is of etcd {state.version}, and kops's spec names {minor_version}")
    ext4.extract(source, f"/data/{state.token}/member", draft)
    if not any(draft.glob("member/wal/*.wal")) or not (draft / "member/snap/db").exists():
        raise Problem(f"data/{state.token} lacks etcd's log or its database")
    image.unlink(missing_ok=True)
    for path in [*draft.rglob("*"), draft]:
        sync(path)
    draft.rename(target)
    sync(target.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
