"""This node's member of one etcd cluster: its data on the volume, and its pod.

A generation is one life of a cluster: the first, or one for each restore. A marker in the bucket says that a
generation has formed. From then on a blank member never starts a cluster; it joins the one there is.
In a cluster that was kops's, the first generation starts from kops's data, and never empty.
"""

from __future__ import annotations

import json
import math
import time
from pathlib import Path

import certificates
import kops_volume
import member_list
import membership
import snapshots
from etcd_cluster import LOCAL, Cluster
from kops_etcd import Takeover
from machine import FACTS, MANIFESTS, SETTINGS, Json, Problem, log, write
from membership import Verb, View
from provider import Provider
from retention import STAMP

import yaml

FIRST_GENERATION = "first"
# A kubelet that was about to start a pod still does so after its file has gone.
STOP_SECONDS = 10


def has_voted(start: Json) -> bool:
    """A note that an older agent wrote does not say, and is of a member that has run for long."""
    return bool(start.get("hasVoted", True))


class Member:
    def __init__(self, settings: Json, cloud: Provider, image: str) -> None:
        self.settings, self.cloud, self.image = settings, cloud, image
        self.cluster = Cluster(settings, cloud)
        self.name, self.address, self.folder = settings["member"], settings["address"], Path(settings["folder"])
        self.data, self.pod = self.folder / "data", MANIFESTS / f"etcd-{self.cluster.name}.yaml"
        # It says how the data on this volume came about, and so how etcd is started.
        self.note = self.folder / "member.json"
        self.markers, self.marked = f"state/etcd/formed/{self.cluster.name}/", ""
        # These tell the node whether to run its API server. After a restart of the agent, the first is not known yet.
        self.is_serving: bool | None = None
        self.may_retire = False
        self.stopped_at = -math.inf
        self.takeover = Takeover(settings, cloud) if "kops" in settings else None

    def awaits_kops(self) -> bool:
        """Whether kops's data is yet to arrive."""
        return self.takeover is not None and not self.note.exists() and not self.cloud.keys(self.markers)

    def report(self) -> None:
        problem = self.cluster.problem() if self.pod.exists() else "it has not been started"
        FACTS["etcd"] = FACTS.get("etcd", {}) | {self.cluster.name: {"member": self.name, "problem": problem}}

    def snapshot(self, now: bool = False) -> None:
        if policy := self.settings["snapshots"]:
            snapshots.take(self.cloud, self.cluster, self.folder, policy, now)

    def tidy_takeover(self) -> None:
        if self.takeover and self.marked and not self.takeover.is_tidy:
            self.takeover.tidy()

    def tend(self) -> None:
        """Brings the member to the present generation, and takes this node's part in a resize."""
        wanted = member_list.read(self.cloud).clusters.get(self.cluster.name, {})
        request = json.loads(self.cloud.find("state/etcd/restore") or "{}")
        start = json.loads(self.note.read_text()) if self.note.exists() else {}
        # Only a request sets data aside. Should it vanish from the bucket, the member stays in its own generation.
        generation = request.get("id") or start.get("generation", FIRST_GENERATION)
        is_current = start.get("generation") == generation and (self.has_data() or self.pod.exists())
        if self.address not in wanted.values():
            return self.leave(wanted, start if is_current else None)
        self.may_retire = False
        if not is_current or self.is_stranded(start, wanted) or self.was_removed(wanted):
            start = self.begin(wanted, generation, request)
        elif start["state"] == "new" and has_voted(start) and not self.pod.exists():
            # Should its data vanish, etcd must then fail instead of founding an empty cluster.
            start["state"] = "existing"
            write(self.note, json.dumps(start))
        self.run(start)
        if self.cluster.has_quorum():
            self.note_quorum(start)
            self.lead(wanted)
        elif other := self.cluster.other_with_quorum(wanted):
            self.catch_up(start, self.cluster.view(wanted, other), other)
        elif not self.is_serving:
            raise Problem("no quorum yet")

    def has_data(self) -> bool:
        return (self.data / "member/wal").exists()

    def urls(self, addresses: dict[str, str]) -> dict[str, str]:
        return {name: self.cluster.peer_url(address) for name, address in addresses.items()}

    def urls_in(self, view: View) -> dict[str, str]:
        """A member that joins must name exactly those that the cluster has."""
        names = {address: name for name, address in view.wanted.items()}
        return self.urls({names.get(peer.address, peer.id): peer.address for peer in view.peers})

    def is_stranded(self, start: Json, wanted: dict[str, str]) -> bool:
        """Whether it waits to start a cluster with members that have since left the list. It holds nothing yet."""
        is_waiting = start["state"] == "new" and not has_voted(start)
        return is_waiting and start["members"] != self.urls(wanted) and not self.cluster.has_quorum()

    def was_removed(self, wanted: dict[str, str]) -> bool:
        """For a member that is about to start on its old data, as when a resize is taken back."""
        other = None if self.pod.exists() else self.cluster.other_with_quorum(wanted)
        return other is not None and self.cluster.view(wanted, other).at(self.address) is None

    def set_data_aside(self) -> None:
        if kops_volume.has_layout(self.folder):
            raise Problem(
                f"{self.settings['volume']} holds the data of kops's etcd-manager, and prov will not start without it; "
                "`prov migrate cluster` takes over a kops cluster"
            )
        self.stop()
        self.note.unlink(missing_ok=True)
        if self.data.exists():
            self.data.rename(self.folder / f"data-until-{time.strftime(STAMP, time.gmtime())}")

    def begin(self, wanted: dict[str, str], generation: str, request: Json) -> Json:
        """Prepares a start from nothing: as one of the founders, from a snapshot, or as a learner."""
        self.set_data_aside()
        start = {"generation": generation, "state": "new", "members": self.urls(wanted), "hasVoted": False}
        has_formed = self.cloud.keys(self.markers + generation if request else self.markers)
        if has_formed or (not request and self.cluster.other_with_quorum(wanted)):
            if self.takeover:
                self.takeover.stop()
            start |= {"state": "existing", "members": self.join(wanted)}
        elif request:
            if self.takeover:
                self.takeover.stop()
            if self.settings["snapshots"]:
                self.restore(snapshots.SNAPSHOTS + request["snapshot"], start, snapshots.LATER_REVISIONS)
        elif self.takeover:
            self.takeover.settle(wanted)
            self.takeover.stop()
            # Nothing is undone, so the revisions go on from where the old workers' watches are.
            self.restore(self.takeover.snapshot, start, [])
            # With its data, etcd ignores this. Without, it fails instead of founding an empty cluster.
            start["state"] = "existing"
        write(self.note, json.dumps(start))
        return start

    def restore(self, key: str, start: Json, flags: list[str]) -> None:
        snapshots.restore(self.cloud, key, self.image, self.folder, [*self.identity(start), *flags])

    def join(self, wanted: dict[str, str]) -> dict[str, str]:
        """Returns the members that there are with this one."""
        if not (other := self.cluster.other_with_quorum(wanted)):
            raise Problem("etcd has formed, this member has no data and the others no quorum; see `prov restore etcd`")
        while True:
            view = self.cluster.view(wanted, other)
            step = membership.join(view, self.address)
            if step.verb is Verb.START:
                return self.urls_in(view)
            self.cluster.take(step, view, other)

    def catch_up(self, start: Json, view: View, other: str) -> None:
        """For a member that has no quorum while another has."""
        if not view.at(self.address):
            log.info("this member of etcd %s was removed and is wanted again, so it joins anew", self.cluster.name)
            return self.set_data_aside()
        if start["state"] == "existing" and not self.has_data() and start["members"] != self.urls_in(view):
            write(self.note, json.dumps(start | {"members": self.urls_in(view)}))
            raise Problem("the members have changed since this one was added")
        if step := membership.promote(view, self.address):
            self.cluster.take(step, view, other)
        if not self.is_serving:
            raise Problem("this member does not vote yet")

    def note_quorum(self, start: Json) -> None:
        marker = self.markers + start["generation"]
        if self.marked != marker:
            self.cloud.put(marker, b"formed\n")
            self.marked = marker
        if not has_voted(start):
            write(self.note, json.dumps(start | {"hasVoted": True}))
        self.is_serving = True

    def lead(self, wanted: dict[str, str]) -> None:
        if not self.cluster.is_leader():
            return self.cluster.forget_published()
        view = self.cluster.view(wanted)
        if not view.is_settled():
            view = self.cluster.examined(view)
        step = membership.lead(view, self.address)
        self.cluster.publish(view, step)
        if step:
            self.cluster.take(step, view)
            raise Problem("the members are changing")

    def leave(self, wanted: dict[str, str], start: Json) -> None:
        """A member that has left the list serves on until the leader removes it. Its data stays on the volume."""
        if not start:
            self.may_retire = True
            return self.stop()
        via = LOCAL if self.cluster.has_quorum() else self.cluster.other_with_quorum(wanted)
        view = self.cluster.examined(self.cluster.view(wanted, via)) if via else None
        self.may_retire = view is not None and membership.may_retire(view, self.address)
        if view and not view.at(self.address):
            return self.stop()
        self.run(start)
        if via == LOCAL:
            self.lead(wanted)
        raise Problem("this member has left the list, and is not removed yet")

    def stop(self) -> None:
        self.is_serving = False
        if self.pod.exists():
            log.info("stopping etcd %s", self.cluster.name)
            self.pod.unlink()
            self.stopped_at = time.monotonic()
        if time.monotonic() < self.stopped_at + STOP_SECONDS or member_list.answers(LOCAL, self.settings["clientPort"]):
            raise Problem("etcd is stopping")

    def identity(self, start: Json) -> list[str]:
        return [
            f"--name={self.name}",
            f"--data-dir={self.data}",
            f"--initial-advertise-peer-urls={self.cluster.peer_url(self.address)}",
            f"--initial-cluster={','.join(f'{name}={url}' for name, url in sorted(start['members'].items()))}",
            f"--initial-cluster-token={self.cluster.name}-{start['generation']}",
        ]

    def run(self, start: Json) -> None:
        pod = yaml.safe_load((SETTINGS / self.pod.name).read_text())
        container = pod["spec"]["containers"][0]
        container["image"] = self.image
        container["command"] += [*self.identity(start), f"--initial-cluster-state={start['state']}"]
        pod["metadata"]["annotations"] = {"prov/certificate": certificates.stamp()}
        if not self.pod.exists() or yaml.safe_load(self.pod.read_text()) != pod:
            write(self.pod, yaml.safe_dump(pod))
        self.is_serving = has_voted(start)
