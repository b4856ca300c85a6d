"""A control-plane node. Every one takes the same steps, and none is first."""

from __future__ import annotations

import functools
import json
import time

import addons
import admission
import certificates
import cluster_settings
import etcd_image
import kops_controllers
import kops_etcd
import kubelet
import member_list
import serving
import static_pods
import volumes
from etcd import Member
from https import Client
from machine import FACTS, PKI, Json, Problem, every, log, until, write
from provider import Provider

# By then every worker has read the list that this node has left, and knows where else the API is.
NOTICE_SECONDS = member_list.FOLLOW_SECONDS + 10


def members(settings: Json, cloud: Provider) -> list[Member]:
    return [Member(etcd, cloud, etcd_image.for_member(etcd)) for etcd in settings["etcd"]]


def renew(settings: Json, secrets: bytes) -> None:
    """The chores that keep the pods then restart them."""
    log.info("signing the certificates of this node of %s", settings["cluster"])
    kubelet.set_identity(certificates.issue(secrets))


def renew_in_turn(settings: Json, secrets: bytes, etcd: list[Member]) -> None:
    """A renewal restarts etcd and the API server, so the nodes take turns, and wait while another is down."""
    addresses, own = member_list.last_read().addresses(), etcd[0].address
    left = certificates.expiry() - time.time()
    is_its_turn = own in addresses and certificates.is_turn(left, addresses.index(own), len(addresses), time.time())
    if left < certificates.URGENT_SECONDS or (
        is_its_turn and all(member.cluster.has_quorum(address) for member in etcd for address in addresses)
    ):
        renew(settings, secrets)
    FACTS["certificatesExpire"] = certificates.expiry()


class ApiServer:
    """Runs while this node's etcd members vote. A learner refuses writes, so its API server would fail its clients."""

    def __init__(self, name: str, etcd: list[Member]) -> None:
        self.name, self.etcd = name, etcd
        self.last_listed = time.monotonic()

    def tend(self) -> None:
        addresses = member_list.last_read().addresses()
        if self.etcd[0].address in addresses:
            self.last_listed = time.monotonic()
        is_known_to_all = time.monotonic() > self.last_listed + NOTICE_SECONDS
        # Once it has stopped it stays so, since the leader may be removing a member at this moment.
        has_retired = self.etcd[0].address not in addresses and member_list.present_addresses() not in (
            [],
            ["127.0.0.1"],
        )
        if has_retired or (is_known_to_all and all(member.may_retire for member in self.etcd)):
            # The kubelet needs the others' API servers from now on, so that this node can be drained.
            member_list.set_hosts(self.name, addresses)
            if static_pods.are_started():
                log.info("this node has left the control plane")
            static_pods.stop()
        elif all(member.is_serving for member in self.etcd):
            member_list.set_hosts(self.name, ["127.0.0.1"])
            static_pods.start()
        elif any(member.is_serving is False for member in self.etcd):
            # This also empties their caches, which hold what a restore undoes.
            static_pods.stop()


def route_pods(cloud: Provider, api: Client, instance: str) -> None:
    if not (pods := api.call("GET", f"/api/v1/nodes/{instance}")["spec"].get("podCIDR")):
        raise Problem("the node has no CIDR for pods yet")
    cloud.route_pods(pods)


def serve(settings: Json, cloud: Provider, instance: str, secrets: bytes) -> None:
    def api() -> Client:
        return Client(f"https://{settings['apiName']}", PKI / "ca.crt", certificates.ADMIN)

    if not member_list.present_addresses():
        member_list.set_hosts(settings["apiName"], ["127.0.0.1"])
    until("take the slot's address", cloud.hold_address)
    # The network manager may drop an address and routes that it did not set.
    every(60, "keep the slot's address", cloud.hold_address)
    for volume in settings["etcd"]:
        until(f"mount {volume['volume']}", functools.partial(volumes.mount, cloud, volume))
        every(60, f"grow the file system of {volume['volume']}", volumes.FileSystem(volume["folder"]).grow)
    if not member_list.LAST_READ.exists():
        until("read etcd's members", lambda: member_list.read(cloud))
    write(PKI / "encryption.yaml", json.loads(secrets)["encryption"])
    certificates.write_kubeadm_settings(instance, cloud.address())
    if certificates.expiry() < time.time() + certificates.URGENT_SECONDS:
        renew(settings, secrets)
    static_pods.prepare(settings)
    kubelet.start(settings, cloud, instance)

    etcd = members(settings, cloud)
    if "kops" in settings and until("look for etcd's data", lambda: any(member.awaits_kops() for member in etcd)):
        images = [image for member in etcd for image in (member.image, member.settings["kops"]["image"])]
        until("stand by for kops's etcd", lambda: kops_etcd.stand_by(cloud, instance, images))
    for member in etcd:
        every(10, f"run etcd {member.cluster.name}", member.tend)
        every(10, f"check etcd {member.cluster.name}", member.report)
        every(60, f"take a snapshot of etcd {member.cluster.name}", member.snapshot)
        if member.takeover:
            every(5, f"let go of kops's etcd {member.cluster.name}", member.tidy_takeover)
    every(1, "run the API server", ApiServer(settings["apiName"], etcd).tend)
    every(15 * 60, "renew certificates", lambda: renew_in_turn(settings, secrets, etcd))

    until("register with the API server", lambda: api().call("GET", f"/api/v1/nodes/{instance}"))
    if "kops" in settings:
        until("stop kops's controllers", lambda: kops_controllers.stop(api()))
        every(15, "keep kops's controllers stopped", lambda: kops_controllers.tend(api()))
    until("set the cluster up", lambda: cluster_settings.apply(settings, api(), instance))
    log.info("the control plane is up")
    every(15, "apply the cluster's settings", lambda: cluster_settings.apply(settings, api(), instance))
    every(15, "apply addons", lambda: addons.reconcile(cloud, api()))
    every(30, "publish a token", lambda: admission.publish_token(cloud, api()))
    every(2, "admit nodes", lambda: admission.judge_requests(cloud, api()))
    if settings["signsKubeletCertificates"]:
        every(5, "approve serving certificates", lambda: serving.judge_requests(cloud, api()))
    every(3, "label nodes", lambda: admission.label_nodes(cloud, api()))
    every(300, "route its pods", lambda: route_pods(cloud, api(), instance))
