"""What the pod network needs of this machine."""

import json
from pathlib import Path

from machine import SETTINGS, Json, Problem, log, run, until, write
from provider import Provider

import yaml

# The kubelet's own default, which a large instance type does not raise.
MOST_PODS = 110
ADDRESSES_IN_PREFIX = 16
# Pods on the host's network take no IP address: the CNI and kube-proxy, and the control plane's own.
HOST_PODS = {"Node": 2, "ControlPlane": 12}
SECONDARY_INTERFACES = Path("/etc/systemd/network/75-prov-secondary.network")
RELOADED = Path("/opt/prov/installed/network")


def prepare(settings: Json, cloud: Provider) -> None:
    """Runs at each boot, before the kubelet starts."""
    network = settings["podNetwork"]
    for module in network.get("modules", []):
        try_to_run("modprobe", module)
    if network.get("reloadNetwork") and not RELOADED.exists():
        if "vpcAddresses" in network:
            leave_secondary_interfaces(until("find the first interface", lambda: link_with(cloud.address()))["ifname"])
        # At the first boot, these two started before their settings were written.
        try_to_run("udevadm", "control", "--reload")
        try_to_run("systemctl", "try-restart", "systemd-networkd")
        write(RELOADED, "")


def try_to_run(*command: str) -> None:
    """For what an image may lack or have built in, which should not keep the machine out."""
    try:
        run(*command)
    except (Problem, OSError) as error:
        log.warning("%s", error)


def link_with(address: str) -> Json:
    """The network interface that has an IP address, as `ip` describes it."""
    for link in json.loads(run("ip", "-json", "address")):
        if any(entry.get("local") == address for entry in link.get("addr_info", [])):
            return link
    raise Problem(f"no interface has {address}")


def leave_secondary_interfaces(primary: str) -> None:
    """Some images run DHCP on each new interface, and its routes would compete with the CNI's."""
    match = f"[Match]\nDriver=ena ixgbevf vif\nProperty=!INTERFACE={primary}\n"
    write(SECONDARY_INTERFACES, f"{match}[Link]\nUnmanaged=yes\n", mode=0o644)


def kubelet_settings(settings: Json, cloud: Provider) -> Json:
    """Those that only the machine can work out. The manifest's own win over them."""
    addressing = settings["podNetwork"].get("vpcAddresses")
    # With its own `maxPods`, an instance needs no permission to ask for its type's limits.
    if not addressing or "maxPods" in yaml.safe_load((SETTINGS / "kubelet.yaml").read_text()):
        return {}
    # The instance asks for itself, since a group may mix types.
    limits = until("read the instance type's limits", cloud.interface_limits)
    limit = pod_limit(limits, addressing, settings["role"])
    # Karpenter expects a pod for each IP address, however many those are. With prefixes, it is told the usual limit.
    if settings["podNetwork"].get("isCountedByKarpenter") and not addressing["prefixes"]:
        return {"maxPods": limit}
    return {"maxPods": min(limit, MOST_PODS)}


def pod_limit(limits: Json, addressing: Json, role: str) -> int:
    """How many pods fit on an instance whose network interfaces hold their IP addresses."""
    interfaces: int = limits["interfaces"]
    if role == "ControlPlane":
        # One holds the address that outlives the instance.
        interfaces -= 1
    if addressing["skipsFirstInterface"]:
        interfaces -= 1
    # An interface's first address is its own.
    addresses: int = max(interfaces, 0) * (limits["addresses"] - 1)
    if addressing["prefixes"] and limits["takesPrefixes"]:
        addresses *= ADDRESSES_IN_PREFIX
    return addresses + HOST_PODS[role]
