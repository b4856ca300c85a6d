"""AWS with a recorded kops cluster in it, whose instances boot as kops's or as prov's, by their user data."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from werkzeug import Request, Response

from . import balancer, volumes
from .kops_node import KopsNode
from .kops_store import KopsStore
from .machine import Machine
from .site import Site

GROUP_TAG = "kops.k8s.io/instancegroup"


def tags(resource: dict[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", [])}


class KopsSite(Site):
    def __init__(self, workdir: str | Path) -> None:
        super().__init__(workdir)
        # For kops's machines, by path.
        self.more_files: dict[str, str] = {}
        # Each instance that has booted as kops's, with its nodeupconfig.yaml.
        self.kops_configs: dict[str, Any] = {}
        # What each etcd volume of kops's held when kops's instance last let go of it.
        self.released: dict[str, str] = {}
        # moto's objects for the instances that are terminated and still have power.
        self._ending: dict[str, Any] = {}

    def _start_cloud(self, stack: ExitStack) -> Callable[[Request], Response]:
        """moto frees an instance's volumes as it is terminated. EC2 does once it has lost its power."""
        metadata = super()._start_cloud(stack)
        from moto.ec2.models.instances import Instance

        free_volumes = Instance.teardown_defaults

        def free_volumes_later(instance: Instance) -> None:
            if instance.id in self.machines:
                self._ending[instance.id] = instance
            else:
                free_volumes(instance)

        stack.enter_context(mock.patch.object(Instance, "teardown_defaults", free_volumes_later))
        return metadata

    def replay(self, tool: Path, recording: Path) -> None:
        command = [sys.executable, str(tool), self.loopback_endpoint, str(recording)]
        self.store = KopsStore(self.aws("s3"), subprocess.check_output(command, env=self.env, text=True).strip())
        balancers = self.aws("elbv2").describe_load_balancers()["LoadBalancers"]
        (api,) = (each for each in balancers if each["LoadBalancerName"].startswith("api-"))
        self.api_name: str = api["DNSName"]
        self._stack.enter_context(balancer.balancing(self, api["LoadBalancerArn"], self.api_name))

    def kops_volumes(self) -> list[dict[str, Any]]:
        listed = self.aws("ec2").describe_volumes()["Volumes"]
        return [volume for volume in listed if any(key.startswith("k8s.io/etcd/") for key in tags(volume))]

    def digest(self, volume_id: str) -> str:
        return volumes.digest(self.workdir / "volumes" / volume_id)

    def boot(self, instance_id: str) -> Machine:
        machine = super().boot(instance_id)
        if "etcdManifests" in self.kops_configs.get(instance_id, {}):
            own = [volume for volume in self.kops_volumes() if volume["AvailabilityZone"] == machine.zone]
            for volume, device in zip(own, ("/dev/xvdu", "/dev/xvdv"), strict=True):
                self.aws("ec2").attach_volume(VolumeId=volume["VolumeId"], InstanceId=instance_id, Device=device)
        return machine

    def _can_boot(self, instance: dict[str, Any]) -> bool:
        """A bastion does nothing, and a control-plane instance of kops's waits for its volumes."""
        if "k8s.io/role/bastion" in tags(instance):
            return False
        if "k8s.io/role/control-plane" not in tags(instance):
            return True
        zone = instance["Placement"]["AvailabilityZone"]
        is_taken = any(each["Attachments"] for each in self.kops_volumes() if each["AvailabilityZone"] == zone)
        return not is_taken or b"/opt/prov" in super()._user_data(instance["InstanceId"])

    def _user_data(self, instance_id: str) -> bytes:
        # The recordings have a comment for user data.
        if b"/opt/prov" in (own := super()._user_data(instance_id)):
            return own
        (instance,) = self._describe(InstanceIds=[instance_id])
        group = tags(instance)[GROUP_TAG]
        role = "control-plane" if "k8s.io/role/control-plane" in tags(instance) else "node"
        self.kops_configs[instance_id] = self.store.load(f"igconfig/{role}/{group}/nodeupconfig.yaml")
        node = KopsNode(self.store, self.kops_configs[instance_id], instance, self.mirror)
        node.files |= self.more_files
        if node.is_control_plane:
            for cluster in self.store.load("cluster-completed.spec")["spec"]["etcdClusters"]:
                self._add_etcd(node, group, cluster)
            node.add_api_server()
            node.add_controllers()
        return node.user_data()

    def _add_etcd(self, node: KopsNode, group: str, cluster: dict[str, Any]) -> None:
        running = self._describe(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        address_of = {tags(each)[GROUP_TAG]: each["PrivateIpAddress"] for each in running} | {group: node.address}
        addresses = {member["name"]: address_of[member["instanceGroup"]] for member in cluster["etcdMembers"]}
        (member,) = (each["name"] for each in cluster["etcdMembers"] if each["instanceGroup"] == group)
        key = f"k8s.io/etcd/{cluster['name']}"
        (volume,) = (each for each in self.kops_volumes() if tags(each).get(key, "").startswith(f"{member}/"))
        node.add_etcd(cluster, member, volume["VolumeId"], addresses)

    def _terminate(self, instance_id: str) -> None:
        for volume in self.kops_volumes():
            if instance_id in self.kops_configs and instance_id in (a["InstanceId"] for a in volume["Attachments"]):
                self.released[volume["VolumeId"]] = self.digest(volume["VolumeId"])
        super()._terminate(instance_id)
        if instance := self._ending.pop(instance_id, None):
            instance.teardown_defaults()
