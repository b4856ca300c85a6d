"""What a control-plane machine takes over from the one before it: an interface and etcd's volumes."""

from __future__ import annotations

import ipaddress
import json
from pathlib import Path

from api import Api
from machine import Json, Problem, run
from pod_network import drop_dhcp_routes, leave_unmanaged, link_with

ROUTE_TABLE = "7001"


def attach_interface(api: Api, instance: str, interface: Json, pod_range: str | None) -> str:
    """Returns the kernel's name for it."""
    listed = api.ec2("DescribeNetworkInterfaces", {"NetworkInterfaceId.1": interface["id"]})
    holder, mac = listed.findtext(".//attachment/instanceId"), listed.findtext(".//macAddress")
    leave_unmanaged("control-plane", f'ATTR{{address}}=="{mac}"')
    if not holder:
        api.ec2(
            "AttachNetworkInterface",
            {"NetworkInterfaceId": interface["id"], "InstanceId": instance, "DeviceIndex": "1"},
        )
    elif holder != instance:
        raise Problem(f"{holder} still has it")
    link = next((link["ifname"] for link in json.loads(run("ip", "-json", "link")) if link.get("address") == mac), None)
    if not link:
        raise Problem("the kernel does not show it yet")

    subnet, address = ipaddress.ip_network(interface["subnet"]), interface["address"]
    # In a subnet with IPv6, the kernel would add a default route through this interface, which has no such address.
    if (advertisements := Path(f"/proc/sys/net/ipv6/conf/{link}/accept_ra")).exists():
        advertisements.write_text("0")
    run("ip", "link", "set", link, "up")
    run("ip", "address", "replace", f"{address}/{subnet.prefixlen}", "dev", link, "noprefixroute")
    drop_dhcp_routes(link)
    # EC2 drops what leaves by another interface than its source address's, so this one gets routes of its own.
    run("ip", "route", "replace", str(subnet), "dev", link, "table", ROUTE_TABLE)
    run("ip", "route", "replace", "default", "via", str(subnet[1]), "dev", link, "table", ROUTE_TABLE)
    rules = run("ip", "rule")
    wanted = {"7000": ["to", pod_range, "table", "main"]} if pod_range else {}
    for priority, rule in (wanted | {"7001": ["table", ROUTE_TABLE]}).items():
        if f"\n{priority}:" not in rules:
            run("ip", "rule", "add", "priority", priority, "from", address, *rule)
    return str(link)


def match_mtu(link: str, primary_address: str) -> None:
    """No DHCP raises this interface's MTU, and Cilium, Calico and kindnet size pods' by the least of all interfaces."""
    run("ip", "link", "set", link, "mtu", str(link_with(primary_address)["mtu"]))


def disable_source_check(api: Api, instance: str) -> dict[str, str]:
    """Lets the first interface carry pods' addresses. Returns the parameter that names it.

    The cloud controller and kindnet ask for this by instance, which EC2 refuses for one with two interfaces.
    """
    listed = api.ec2("DescribeInstances", {"InstanceId.1": instance}).findall(".//networkInterfaceSet/item")
    primary = next(item for item in listed if item.findtext("attachment/deviceIndex") == "0")
    target = {"NetworkInterfaceId": primary.findtext("networkInterfaceId", "")}
    if primary.findtext("sourceDestCheck") != "false":
        api.ec2("ModifyNetworkInterfaceAttribute", target | {"SourceDestCheck.Value": "false"})
    return target


def route_pods(api: Api, instance: str, table: str, pods: str) -> None:
    """The cloud controller routes by instance, which EC2 refuses for one with two interfaces."""
    target = disable_source_check(api, instance)
    routes = api.ec2("DescribeRouteTables", {"RouteTableId.1": table}).findall(".//routeSet/item")
    old = next((route for route in routes if route.findtext("destinationCidrBlock") == pods), None)
    if old is None or old.findtext("networkInterfaceId") != target["NetworkInterfaceId"]:
        api.ec2(
            "CreateRoute" if old is None else "ReplaceRoute",
            target | {"RouteTableId": table, "DestinationCidrBlock": pods},
        )


def attach_volume(api: Api, instance: str, volume: str, device_name: str) -> list[str]:
    holder = api.ec2("DescribeVolumes", {"VolumeId.1": volume}).findtext(".//attachmentSet/item/instanceId")
    if not holder:
        api.ec2("AttachVolume", {"VolumeId": volume, "InstanceId": instance, "Device": device_name})
    elif holder != instance:
        raise Problem(f"{holder} still has it")
    # Nitro instances name a disk by its volume; older ones by the name that it was attached under.
    return [f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume.replace('-', '')}", device_name]


def detach_volume(api: Api, instance: str, volume: str) -> None:
    # With a filter, a volume that has been deleted is no error.
    listed = api.ec2("DescribeVolumes", {"Filter.1.Name": "volume-id", "Filter.1.Value.1": volume})
    for attachment in listed.findall(".//attachmentSet/item"):
        if attachment.findtext("instanceId") == instance and attachment.findtext("status") != "detaching":
            device = attachment.findtext("device", "")
            api.ec2("DetachVolume", {"VolumeId": volume, "InstanceId": instance, "Device": device})
