"""Turns the volumes of kops's etcd into one snapshot, from which prov's etcd is founded.

No single volume will do: a member may be behind, and its own log may not say which of its entries were committed. So
the copies are started as the cluster that they were, and raft settles that. A volume can be attached only after
kops's instance has let go of it, so once the copies have a quorum, kops's etcd has none and takes no more writes.
"""

from __future__ import annotations

import base64
import re
import secrets
import shutil
import tempfile
import time
from pathlib import Path

import etcd_image
import install
import kops_volume
import snapshots
import static_pods
import volumes
from etcd_cluster import LOCAL, Cluster
from kops_volume import State
from machine import PKI, Json, Problem, log, run, write
from provider import Provider

READY = "state/etcd/takeover/ready/"
SNAPSHOTS = "state/etcd/takeover/snapshots/"
# No Kubernetes is without it.
SYSTEM_NAMESPACE = b"/registry/namespaces/kube-system"
# The most that etcd recommends. kops's may have had more than the default, and an alarm would end up in the snapshot.
QUOTA_BYTES = 8 << 30
WAIT_SECONDS = 10


def stand_by(cloud: Provider, instance: str, etcd_images: list[str]) -> None:
    """Fetches what the API would otherwise be away for, and tells prov that kops's control plane may go."""
    # containerd's configuration has the first name up to version 2, and the second from then on.
    pause = re.findall(r"""^\s*sandbox(?:_image)? = ["'](.+)["']$""", run("containerd", "config", "dump"), re.MULTILINE)
    for image in dict.fromkeys([*etcd_images, *static_pods.images(), *pause]):
        install.pull(image)
    cloud.put(READY + instance, b"ready\n")


class Takeover:
    """This node's part for one etcd cluster. Each step finds on the volume or in the bucket whether it is done."""

    def __init__(self, settings: Json, cloud: Provider) -> None:
        self.settings, self.kops, self.cloud = settings, settings["kops"], cloud
        self.cluster: str = settings["cluster"]
        self.name = kops_volume.member_name(self.cluster, settings["member"])
        self.copy = Path(settings["folder"]) / "kops"
        self.container = f"kops-etcd-{self.cluster}"
        self.log_file = f"/var/log/{self.container}.log"
        self.certificate = PKI / f"etcd/kops-{self.cluster}.crt"
        self.key = self.certificate.with_suffix(".key")
        self.snapshot = f"{SNAPSHOTS}{self.cluster}.db"
        self.is_tidy = False

    def settle(self, wanted: dict[str, str]) -> None:
        """Returns once the snapshot is in the bucket, whichever member stored it."""
        if self.is_stored():
            return
        if not self.copy.exists():
            self.copy_volume()
        state = self.state()
        self.start(state, wanted)
        copies = Cluster(self.settings | {"clientPort": state.client_port}, self.cloud)
        deadline = time.monotonic() + WAIT_SECONDS
        # The read is linearizable, so after it this member has applied every write that was acknowledged.
        while not copies.has_quorum():
            if self.is_stored():
                return
            if time.monotonic() > deadline:
                raise Problem(f"the copies of kops's members have no quorum yet; this one logs to {self.log_file}")
            time.sleep(0.5)
        self.check(copies, state, wanted)
        file = self.copy / "snapshot.db"
        snapshots.save(copies, file)
        # Leases go on expiring, so two snapshots may differ. Members that were founded from both would never agree.
        if self.cloud.create(self.snapshot, file):
            log.info("stored the snapshot of kops's etcd %s", self.cluster)

    def is_stored(self) -> bool:
        return self.snapshot in self.cloud.keys(self.snapshot)

    def state(self) -> State:
        return kops_volume.parse_state((self.copy / "state").read_bytes(), self.name)

    def copy_volume(self) -> None:
        """The volume stays attached until `tidy`, which keeps any machine of kops's from starting on it."""
        if not (volume := self.kops["volume"]):
            raise Problem("kops had no such member, so it waits for the others to bring kops's data")
        try:
            device = volumes.attach(self.cloud, self.kops)
        except Problem as error:
            raise Problem(f"kops's volume {volume} is not attached yet: {error}") from None
        run("blockdev", "--setro", device)
        major, minor, _ = etcd_image.version_of(self.kops["image"])
        try:
            if volumes.is_blank(device):
                raise Problem("it is blank")
            kops_volume.copy(Path(device), self.name, f"{major}.{minor}", self.copy)
        except Problem as error:
            remedy = "`prov migrate cluster --abort` returns to kops"
            raise Problem(f"kops's volume {volume} is not used ({remedy}): {error}") from None
        log.info("copied %s from kops's volume %s", self.name, volume)

    def start(self, state: State, wanted: dict[str, str]) -> None:
        """It is no static pod, since a kubelet that has never reached an API server does not stop those."""
        if install.is_running(self.container):
            return
        self.stop()
        self.sign_certificate(state)
        hosts = self.copy / "hosts"
        write(hosts, "".join(f"{address} {host}\n" for host, address in self.hosts(state, wanted).items()))
        options = [
            # `--net-host` would bring the host's /etc/hosts with it.
            "--with-ns=network:/proc/1/ns/net",
            f"--mount=type=bind,src={hosts},dst=/etc/hosts,options=rbind:ro",
            f"--mount=type=bind,src={PKI}/etcd,dst={PKI}/etcd,options=rbind:ro",
            f"--mount=type=bind,src={self.copy},dst={self.copy},options=rbind:rw",
            f"--log-uri=file://{self.log_file}",
        ]
        install.start_container(self.kops["image"], self.container, options, self.command(state))

    def sign_certificate(self, state: State) -> None:
        """etcd holds a peer's source address against its certificate, and calls leave from the primary one."""
        names = f"DNS:{state.peer_host},IP:{self.settings['address']},IP:{self.cloud.address()}"
        write(self.key, run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"))
        request = run("openssl", "req", "-new", "-key", self.key, "-subj", f"/CN={self.name}")
        signer: list[str | Path] = ["-CA", PKI / "etcd/ca.crt", "-CAkey", PKI / "etcd/ca.key"]
        with tempfile.NamedTemporaryFile("w") as extensions:
            extensions.write(f"subjectAltName={names}\nextendedKeyUsage=serverAuth,clientAuth\n")
            extensions.flush()
            terms = ["-days", "365", "-set_serial", str(secrets.randbits(63)), "-extfile", extensions.name]
            write(self.certificate, run("openssl", "x509", "-req", *signer, *terms, feed=request))

    def hosts(self, state: State, wanted: dict[str, str]) -> dict[str, str]:
        """The address of the node that has each of kops's members now, by that member's host name."""
        return {state.host_of(kops_volume.member_name(self.cluster, name)): wanted[name] for name in sorted(wanted)}

    def command(self, state: State) -> list[str]:
        peer_url, client_url = f"https://{state.peer_host}:{state.peer_port}", f"https://{LOCAL}:{state.client_port}"
        return [
            "etcd",
            f"--name={self.name}",
            f"--data-dir={self.copy}",
            # The members are in the data. Should that vanish, etcd must fail instead of founding an empty cluster.
            "--initial-cluster-state=existing",
            f"--initial-cluster={self.name}={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--listen-peer-urls=https://{self.settings['address']}:{state.peer_port}",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--quota-backend-bytes={QUOTA_BYTES}",
            "--client-cert-auth=true",
            f"--cert-file={PKI}/etcd/server.crt",
            f"--key-file={PKI}/etcd/server.key",
            f"--trusted-ca-file={PKI}/etcd/ca.crt",
            "--peer-client-cert-auth=true",
            f"--peer-cert-file={self.certificate}",
            f"--peer-key-file={self.key}",
            f"--peer-trusted-ca-file={PKI}/etcd/ca.crt",
        ]

    def check(self, copies: Cluster, state: State, wanted: dict[str, str]) -> None:
        # A volume that is left from a smaller cluster would have a quorum by itself, and old data.
        members = {peer.address for peer in copies.view(wanted).peers}
        if missing := sorted(self.hosts(state, wanted).keys() - members):
            raise Problem(f"kops's volume {self.kops['volume']} is of an etcd that lacks {', '.join(missing)}")
        if self.cluster == "main":
            query = {"key": base64.b64encode(SYSTEM_NAMESPACE).decode(), "keys_only": True}
            if not copies.client().call("POST", "/v3/kv/range", query).get("kvs"):
                raise Problem(f"the etcd on kops's volume {self.kops['volume']} holds no Kubernetes cluster")

    def stop(self) -> None:
        """prov's member needs the copy's peer port: that of `main` for its peers, that of `events` for its clients."""
        install.remove_container(self.container)
        if install.is_running(self.container):
            raise Problem("the copy of kops's member has not stopped")

    def tidy(self) -> None:
        """For when prov's cluster has formed. From then on the snapshot is out of date, and a blank member joins."""
        draft = self.copy.with_name(f"{self.copy.name}.draft")
        if self.copy.exists():
            shutil.rmtree(draft, ignore_errors=True)
            # A copy is whole or absent, even if the power fails now.
            self.copy.rename(draft)
        shutil.rmtree(draft, ignore_errors=True)
        self.certificate.unlink(missing_ok=True)
        self.key.unlink(missing_ok=True)
        self.cloud.delete(self.snapshot)
        if self.kops["volume"]:
            self.cloud.detach_volume(self.kops["volume"])
        self.is_tidy = True
