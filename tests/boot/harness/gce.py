"""The fake of Google Cloud, with instances that can boot."""

import ipaddress
import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from werkzeug import Request, Response

from . import network
from .ground import Ground
from .machine import Interface, Machine

sys.path.append(str(Path(__file__).resolve().parents[2]))

from gce_fake import Fake, metadata, serving
from gce_fake.compute.resources import path_of


class GceSite(Ground):
    def _start_cloud(self, stack: ExitStack) -> Callable[[Request], Response]:
        self.fake, self._paths = Fake(), dict[str, str]()
        self.endpoint = stack.enter_context(serving(self.fake, network.SERVICES))
        credentials = {"type": "authorized_user", "client_id": "test", "client_secret": "test"}
        credentials |= {"refresh_token": "owner", "token_uri": f"{self.endpoint}/token"}
        (file := self.workdir / "credentials.json").write_text(json.dumps(credentials))
        self.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(file)
        for service in ("COMPUTE", "DNS", "IAM", "CLOUDKMS", "CLOUDRESOURCEMANAGER", "STORAGE"):
            self.env[f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service}"] = self.endpoint
        return self._answer

    def _answer(self, request: Request) -> Response:
        asker = next((each for each in list(self.machines.values()) if request.remote_addr == each.address), None)
        return metadata.answer(self.fake, self._paths[asker.id], request) if asker else Response(status=403)

    def boot(self, group: str) -> Machine:
        """Starts an instance of a group that does not run yet, with its disks, and does not wait for it."""
        inventory = self.fake.inventory()
        instances = {path: each for path, each in inventory.items() if each.get("kind") == "compute#instance"}
        items = {
            path: {item["key"]: item["value"] for item in each["metadata"]["items"]} for path, each in instances.items()
        }
        idle = (path for path, each in instances.items() if each["name"] not in self.machines)
        path = {items[path]["kops-k8s-io-instance-group-name"]: path for path in idle}[group]
        name, (interface,) = instances[path]["name"], instances[path]["networkInterfaces"]
        address, self._paths[name] = interface["networkIP"], path
        endpoints = {
            f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}": f"{self.endpoint}/{service}/v1/"
            for service in ("compute", "storage")
        }
        machine = self._install(name, address, path.split("/")[3], items[path]["user-data"].encode(), endpoints)
        for attached in instances[path]["disks"][1:]:
            disk, by_id = inventory[path_of(attached["source"])], f"google-{attached['deviceName']}"
            machine.plug_volume(disk["name"], self.workdir / "volumes" / disk["name"], int(disk["sizeGb"]), by_id)
        # As on GCE, the address decides the MAC.
        mac = f"42:01:{ipaddress.IPv4Address(address).packed.hex(':')}"
        machine.start(
            Interface(mac, address), network.add_gateway(inventory[path_of(interface["subnetwork"])]["ipCidrRange"])
        )
        return machine

    def _terminate(self, instance_id: str) -> None:
        _, project, _, zone, *_ = self._paths[self.machines.pop(instance_id).id].split("/")
        self.fake.google("compute.instances.delete", project=project, zone=zone, instance=instance_id)
