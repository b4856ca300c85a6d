"""AWS, with instances that can boot."""

import base64
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import boto3
from botocore.exceptions import ClientError
from werkzeug import Request, Response

from . import network, volumes
from .front import emulator
from .ground import Ground
from .machine import Interface, Machine
from .metadata import Metadata

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}


def interface(described: dict[str, Any]) -> Interface:
    return Interface(described["MacAddress"], described["PrivateIpAddress"])


class Site(Ground):
    def __init__(self, workdir: str | Path, region: str = "us-east-1") -> None:
        super().__init__(workdir)
        self.region = region
        self._clients: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._end_following: Callable[[], None] = lambda: None
        # These keep their power after they are terminated, until the test destroys them.
        self.slow_to_end: set[str] = set()

    def _start_cloud(self, stack: ExitStack) -> Callable[[Request], Response]:
        self.endpoint, self.loopback_endpoint = stack.enter_context(emulator(network.SERVICES, self._after_ec2_call))
        self.env |= CREDENTIALS | {"AWS_ENDPOINT_URL": self.endpoint}
        return Metadata(self.machines, self.region).answer

    def aws(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                session = boto3.Session("test", "test", region_name=self.region)
                self._clients[service] = session.client(service, endpoint_url=self.endpoint)
            return self._clients[service]

    def instances(self, asg_name: str) -> list[str]:
        filters = [
            {"Name": "tag:aws:autoscaling:groupName", "Values": [asg_name]},
            {"Name": "instance-state-name", "Values": ["running"]},
        ]
        return [instance["InstanceId"] for instance in self._describe(Filters=filters)]

    def boot(self, instance_id: str) -> Machine:
        """Starts an instance of a group, and does not wait for it."""
        (instance,) = self._describe(InstanceIds=[instance_id])
        subnets = self.aws("ec2").describe_subnets(Filters=[{"Name": "vpc-id", "Values": [instance["VpcId"]]}])
        gateways = {subnet["SubnetId"]: network.add_gateway(subnet["CidrBlock"]) for subnet in subnets["Subnets"]}
        endpoints = {f"AWS_ENDPOINT_URL{service}": self.endpoint for service in ("", "_S3", "_EC2")}
        address, zone = instance["PrivateIpAddress"], instance["Placement"]["AvailabilityZone"]
        machine = self._install(instance_id, address, zone, self._user_data(instance_id), endpoints)
        machine.start(interface(instance["NetworkInterfaces"][0]), gateways[instance["SubnetId"]])
        return machine

    def follow_groups(self) -> None:
        """From now on, instances boot as their groups start them, and lose their power as they are terminated."""
        is_over = threading.Event()

        def follow() -> None:
            while not is_over.wait(1):
                try:
                    self._match_instances()
                except (ClientError, RuntimeError, LookupError, ValueError):
                    # prov may have deleted a group in the middle of this round.
                    traceback.print_exc()

        def end() -> None:
            is_over.set()
            follower.join()

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        self._end_following = end

    def __exit__(self, *details: object) -> None:
        self._end_following()
        super().__exit__(*details)

    def _match_instances(self) -> None:
        found = self._describe(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])
        running = {instance["InstanceId"] for instance in found}
        for instance_id in self.machines.keys() - running - self.slow_to_end:
            self.machines[instance_id].destroy()
        for instance in found:
            if instance["InstanceId"] not in self.machines and self._can_boot(instance):
                self.boot(instance["InstanceId"])

    def _can_boot(self, instance: dict[str, Any]) -> bool:
        return True

    def wipe(self, volume_id: str) -> None:
        if any(volume_id in machine.loops for machine in self.machines.values()):
            raise RuntimeError(f"{volume_id} is attached; destroy its machine first")
        (self.workdir / "volumes" / volume_id).unlink(missing_ok=True)

    def _describe(self, **query: Any) -> list[dict[str, Any]]:
        reservations = self.aws("ec2").describe_instances(**query)["Reservations"]
        return [instance for reservation in reservations for instance in reservation["Instances"]]

    def _user_data(self, instance_id: str) -> bytes:
        scaling = self.aws("autoscaling")
        (member,) = scaling.describe_auto_scaling_instances(InstanceIds=[instance_id])["AutoScalingInstances"]
        groups = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[member["AutoScalingGroupName"]])
        (group,) = groups["AutoScalingGroups"]
        template = (
            group.get("LaunchTemplate")
            or group["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"]
        )
        versions = self.aws("ec2").describe_launch_template_versions(LaunchTemplateId=template["LaunchTemplateId"])
        latest = max(versions["LaunchTemplateVersions"], key=lambda version: version["VersionNumber"])
        return base64.b64decode(latest["LaunchTemplateData"].get("UserData", ""))

    def _after_ec2_call(self, call: dict[str, str]) -> None:
        if call["Action"] == "ModifyVolume" and "Size" in call:
            volume_id = call["VolumeId"]
            for holder in (each for each in list(self.machines.values()) if volume_id in each.loops):
                volumes.grow(holder.loops[volume_id], self.workdir / "volumes" / volume_id, int(call["Size"]))
        machine = self.machines.get(call.get("InstanceId", ""))
        if machine is None:
            return
        with self._lock:
            ec2 = self.aws("ec2")
            if call["Action"] == "AttachNetworkInterface":
                found = ec2.describe_network_interfaces(NetworkInterfaceIds=[call["NetworkInterfaceId"]])
                machine.plug_interface(interface(found["NetworkInterfaces"][0]))
            elif call["Action"] == "AttachVolume":
                (volume,) = ec2.describe_volumes(VolumeIds=[call["VolumeId"]])["Volumes"]
                machine.plug_volume(volume["VolumeId"], self.workdir / "volumes" / volume["VolumeId"], volume["Size"])
            elif call["Action"] == "DetachVolume":
                machine.unplug_volume(call["VolumeId"])

    def _terminate(self, instance_id: str) -> None:
        if self.machines.pop(instance_id, None) is None:
            return
        # EC2 frees these when an instance ends, and moto does not. prov may have deleted them already.
        ec2, attached = self.aws("ec2"), [{"Name": "attachment.instance-id", "Values": [instance_id]}]
        for described in ec2.describe_network_interfaces()["NetworkInterfaces"]:
            attachment = described.get("Attachment", {})
            if attachment.get("InstanceId") == instance_id and attachment["DeviceIndex"] != 0:
                with suppress(ClientError):
                    ec2.detach_network_interface(AttachmentId=attachment["AttachmentId"])
        for volume in ec2.describe_volumes(Filters=attached)["Volumes"]:
            if any(tag["Value"].startswith("etcd_volume/") for tag in volume.get("Tags", [])):
                with suppress(ClientError):
                    device = volume["Attachments"][0]["Device"]
                    ec2.detach_volume(VolumeId=volume["VolumeId"], InstanceId=instance_id, Device=device)
        if self._describe(InstanceIds=[instance_id])[0]["State"]["Name"] == "running":
            ec2.terminate_instances(InstanceIds=[instance_id])
