"""The agent's cloud on AWS."""

from __future__ import annotations

import urllib.parse
from pathlib import Path

import slot
from api import Api, Denied, PreconditionFailed, metadata, parse
from machine import Json, Problem
from provider import Provider

ENCRYPTION = "x-amz-server-side-encryption"
# IAM lets an instance write only the key in each that ends in its own ARN.
CLAIMS = "state/claims/"
REPORTS = "state/reports/"


class Cloud(Provider):
    scheme = "s3://"
    instance_pattern = "i-[0-9a-f]+"

    def __init__(self, settings: Json) -> None:
        self.settings, self.aws, self.api = settings, settings["aws"], Api(settings["aws"])
        self.object_headers = self.aws["objectHeaders"] | {"content-type": "application/octet-stream"}
        self.orphans: set[str] = set()

    def instance(self) -> str:
        return metadata("instance-id")

    def address(self) -> str:
        return metadata("local-ipv4")

    def provider_id(self) -> str:
        return f"aws:///{metadata('placement/availability-zone')}/{self.instance()}"

    def guard_metadata(self) -> None:
        """The launch template's limit on hops does."""

    def report(self, content: bytes) -> None:
        self.put(f"{REPORTS}{self.aws['instanceArn']}{self.instance()}", content)

    def tidy(self) -> None:
        """A key goes when two calls in a row find its instance gone.

        That leaves an hour to read why a machine was replaced, and EC2 may not yet list one that has just started.
        """
        keys = self.keys(REPORTS) + self.keys(CLAIMS)
        instances = self._instances() if keys else set()
        orphans = {key for key in keys if key.rpartition("/")[2] not in instances}
        for key in sorted(orphans & self.orphans):
            self.delete(key)
        self.orphans = orphans

    def _instances(self) -> set[str]:
        """Those of the cluster that have not been terminated. A warm pool's are stopped."""
        query = {"Filter.1.Name": "tag:KubernetesCluster", "Filter.1.Value.1": self.settings["cluster"]}
        query["MaxResults"] = "500"
        found = set()
        while True:
            page = self.api.ec2("DescribeInstances", query)
            for instance in page.findall("reservationSet/item/instancesSet/item"):
                if instance.findtext("instanceState/name") != "terminated":
                    found.add(instance.findtext("instanceId", ""))
            if not (token := page.findtext("nextToken")):
                return found
            query["NextToken"] = token

    def interface_limits(self) -> Json:
        name = metadata("instance-type")
        described = self.api.ec2("DescribeInstanceTypes", {"InstanceType.1": name}).find("instanceTypeSet/item")
        if described is None:
            raise Problem(f"EC2 does not describe {name}")
        # The CNIs use only the first network card, and the type's own figure counts all of them.
        cards = described.findall("networkInfo/networkCards/item")
        first = next((card for card in cards if card.findtext("networkCardIndex") == "0"), None)
        interfaces = described.findtext("networkInfo/maximumNetworkInterfaces", "1")
        return {
            "interfaces": int(interfaces if first is None else first.findtext("maximumNetworkInterfaces", interfaces)),
            "addresses": int(described.findtext("networkInfo/ipv4AddressesPerInterface", "1")),
            "takesPrefixes": described.findtext("hypervisor") == "nitro" or described.findtext("bareMetal") == "true",
        }

    def _s3(self, method: str, key: str, body: bytes | Path = b"", headers: dict[str, str] | None = None) -> bytes:
        path = urllib.parse.quote(f"/{self.aws['bucket']}/{self.aws['folder']}{key}")
        return self.api.call(method, "s3", self.aws["bucketRegion"], path, body, headers or {})

    def get(self, key: str) -> bytes:
        return self._s3("GET", key)

    def get_url(self, url: str) -> bytes:
        """An s3:// address in the cluster's own folder, or else in the cluster's region."""
        own_folder = f"{self.scheme}{self.aws['bucket']}/{self.aws['folder']}"
        if url.startswith(own_folder):
            return self.get(url.removeprefix(own_folder))
        return self.api.call("GET", "s3", self.aws["region"], urllib.parse.quote(url.removeprefix("s3:/")), b"", {})

    def put(self, key: str, body: bytes | Path) -> None:
        self._put(key, body, {})

    def create(self, key: str, body: Path) -> bool:
        try:
            self._put(key, body, {"if-none-match": "*"})
        except PreconditionFailed:
            return False
        return True

    def _put(self, key: str, body: bytes | Path, condition: dict[str, str]) -> None:
        try:
            self._s3("PUT", key, body, self.object_headers | condition)
        except Denied:
            if ENCRYPTION in self.object_headers:
                raise
            # A bucket's policy may demand that SSE-S3 is asked for. That is remembered, so no snapshot is sent twice.
            with_sse_s3 = self.object_headers | {ENCRYPTION: "AES256"}
            self._s3("PUT", key, body, with_sse_s3 | condition)
            self.object_headers = with_sse_s3

    def delete(self, key: str) -> None:
        self._s3("DELETE", key)

    def keys(self, prefix: str) -> list[str]:
        folder, found = self.aws["folder"], list[str]()
        query = {"list-type": "2", "prefix": folder + prefix}
        while True:
            path = (
                f"/{self.aws['bucket']}?{urllib.parse.urlencode(sorted(query.items()), quote_via=urllib.parse.quote)}"
            )
            page = parse(self.api.call("GET", "s3", self.aws["bucketRegion"], path, b"", {}))
            found += [(key.text or "").removeprefix(folder) for key in page.findall("Contents/Key")]
            if not (token := page.findtext("NextContinuationToken")):
                return sorted(found)
            query["continuation-token"] = token

    def _claim_key(self, instance: str) -> str:
        return f"{CLAIMS}{self.aws['instanceArn']}{instance}"

    def claim(self, text: str) -> None:
        self.put(self._claim_key(self.instance()), text.encode())

    def claim_of(self, instance: str) -> str | None:
        claim = self.find(self._claim_key(instance))
        return None if claim is None else claim.decode(errors="replace")

    def drop_claim(self, instance: str) -> None:
        self.delete(self._claim_key(instance))

    def group_of(self, instance: str) -> str | None:
        listed = self.api.ec2("DescribeInstances", {"Filter.1.Name": "instance-id", "Filter.1.Value.1": instance})
        tags = {
            tag.findtext("key"): tag.findtext("value") for tag in listed.findall(".//instancesSet/item/tagSet/item")
        }
        is_live = listed.findtext(".//instanceState/name") in ("pending", "running")
        is_ours = tags.get("KubernetesCluster") == self.settings["cluster"]
        return tags.get("kops.k8s.io/instancegroup") if is_live and is_ours else None

    def addresses_of(self, instance: str) -> set[str]:
        listed = self.api.ec2("DescribeInstances", {"Filter.1.Name": "instance-id", "Filter.1.Value.1": instance})
        tags = ("privateIpAddress", "ipAddress", "publicIp", "ipv6Address", "privateDnsName", "dnsName")
        return {element.text for tag in tags for element in listed.iter(tag) if element.text}

    def hold_address(self) -> None:
        network = self.settings["podNetwork"]
        # Pods with the VPC's addresses are outside this CIDR, and their CNI gives each a rule that comes first.
        pod_range = None if "vpcAddresses" in network else self.settings["podRange"]
        link = slot.attach_interface(self.api, self.instance(), self.settings["interface"], pod_range)
        if network.get("matchMtu"):
            slot.match_mtu(link, self.address())

    def attach_volume(self, etcd: Json) -> list[str]:
        return slot.attach_volume(self.api, self.instance(), etcd["volume"], etcd["device"])

    def detach_volume(self, volume: str) -> None:
        slot.detach_volume(self.api, self.instance(), volume)

    def route_pods(self, pods: str) -> None:
        if table := self.settings["podRouteTable"]:
            slot.route_pods(self.api, self.instance(), table, pods)
        elif self.settings["podNetwork"].get("sendsPodAddresses"):
            slot.disable_source_check(self.api, self.instance())
