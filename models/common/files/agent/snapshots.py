"""etcd's snapshots in the bucket: taking one, and restoring from one."""

import base64
import hashlib
import json
import time
from pathlib import Path

import install
from etcd_cluster import Cluster
from machine import Json, Problem, log, write
from provider import Provider
from retention import STAMP, expired

SNAPSHOTS = "state/snapshots/"
# When the data goes back in time, revisions must not, or watchers would keep what they have cached.
LATER_REVISIONS = ["--bump-revision=1000000000", "--mark-compacted"]


def save(cluster: Cluster, file: Path) -> None:
    total, last = hashlib.sha256(), b""
    with cluster.client().open("POST", "/v3/maintenance/snapshot", {}, timeout=300) as stream, file.open("wb") as out:
        for line in filter(bytes.strip, stream):
            total.update(last)
            last = base64.b64decode(json.loads(line).get("result", {}).get("blob", ""))
            out.write(last)
    # etcd ends the stream with the hash of all before it.
    if total.digest() != last:
        raise Problem("the snapshot was cut short")


def take(cloud: Provider, cluster: Cluster, folder: Path, policy: Json, now: bool) -> None:
    """The leader takes one when the last is old enough, and drops those that have expired."""
    try:
        is_leader = cluster.is_leader()
    except Problem:
        # The member's own report says that it is down.
        is_leader = False
    if not now and not is_leader:
        return
    taken = cloud.keys(SNAPSHOTS)
    recent = SNAPSHOTS + time.strftime(STAMP, time.gmtime(time.time() - 60 * policy["everyMinutes"]))
    if not now and taken and taken[-1] > recent:
        return
    file, key = folder / "snapshot.db", f"{SNAPSHOTS}{time.strftime(STAMP, time.gmtime())}.db"
    save(cluster, file)
    cloud.put(key, file)
    file.unlink()
    log.info("stored %s", key)
    for old in expired([*taken, key], policy, time.time()):
        cloud.delete(old)


def restore(cloud: Provider, key: str, image: str, folder: Path, flags: list[str]) -> None:
    """`flags` are etcdutl's, and name the member and its cluster."""
    file, container = folder / "restore.db", f"etcd-restore-{folder.name}"
    install.ensure_image(image)
    install.remove_container(container)
    write(file, cloud.get(key))
    mount = ["--mount", f"type=bind,src={folder},dst={folder},options=rbind:rw"]
    install.run_container(image, container, mount, ["etcdutl", "snapshot", "restore", str(file), *flags])
    file.unlink()
    log.info("restored %s with etcdutl", key.rpartition("/")[2])
