"""What Google checks and fills in for networks and what is in them. Each rule is given the resource to be stored."""

import re

from ..exchange import Json, Refusal, invalid, merged, unimplemented
from .resources import Resources, path_of, subnet_range

PROTOCOLS = r"tcp|udp|icmp|esp|ah|sctp|ipip|all|\d{1,3}"
NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"


def fill(resource: Json, **usual: Json) -> None:
    resource |= merged(usual, resource)


def need(resource: Json, *fields: str) -> None:
    for field in fields:
        if field not in resource:
            raise Refusal(400, "required", f"Required field 'resource.{field}' not specified")


def check_ports(field: str, ports: list[str]) -> None:
    for text in ports:
        found = re.fullmatch(r"(\d+)(?:-(\d+))?", text)
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= 65535:
            raise invalid(field, text, "Must be a port or a range of ports.")


def check_tags(field: str, tags: list[str]) -> None:
    for tag in tags:
        if not re.fullmatch(NAME, tag):
            raise invalid(field, tag, f"Must be a match of regex '{NAME}'")


def network(_: Resources, path: str, new: Json) -> None:
    if "autoCreateSubnetworks" not in new:
        raise invalid("resource.autoCreateSubnetworks", "", "Creation of legacy mode networks is deprecated.")
    if new["autoCreateSubnetworks"]:
        raise unimplemented("networks in auto mode")
    if not 1300 <= new.get("mtu", 1460) <= 8896:
        raise invalid("resource.mtu", new["mtu"], "Must be from 1300 to 8896.")
    fill(new, routingConfig={"routingMode": "REGIONAL"}, networkFirewallPolicyEnforcementOrder="AFTER_CLASSIC_FIREWALL")


def ranges_of(subnetwork: Json) -> list[str]:
    return [each.get("ipCidrRange", "") for each in [subnetwork, *subnetwork.get("secondaryIpRanges", [])]]


def subnetwork(resources: Resources, path: str, new: Json) -> None:
    need(new, "network", "ipCidrRange")
    resources.relink(path, new, "network", "networks")
    others = (
        each for at, each in resources.all("subnetworks").items() if at != path and each["network"] == new["network"]
    )
    taken = [subnet_range(text, "") for other in others for text in ranges_of(other)]
    for text in ranges_of(new):
        wanted = subnet_range(text, "resource.ipCidrRange")
        if wanted.version != 4 or not 4 <= wanted.prefixlen <= 29 or any(map(wanted.overlaps, taken)):
            raise invalid("resource.ipCidrRange", text, "It is too small, or conflicts with an existing subnetwork.")
        taken.append(wanted)
    if new.get("logConfig", {}).get("enable"):
        fill(new["logConfig"], aggregationInterval="INTERVAL_5_SEC", flowSampling=0.5, metadata="EXCLUDE_ALL_METADATA")
    new["gatewayAddress"] = str(subnet_range(new["ipCidrRange"], "")[1])
    fill(new, privateIpGoogleAccess=False, purpose="PRIVATE", stackType="IPV4_ONLY")


def firewall(resources: Resources, path: str, new: Json) -> None:
    fill(new, network="global/networks/default", direction="INGRESS", priority=1000, disabled=False)
    fill(new, description="", logConfig={"enable": False})
    resources.relink(path, new, "network", "networks")
    if ("allowed" in new) == ("denied" in new):
        raise invalid("resource.allowed", "", "Exactly one of allowed and denied must be specified.")
    for rule in new.get("allowed") or new["denied"]:
        protocol = rule.get("IPProtocol", "")
        if not re.fullmatch(PROTOCOLS, protocol) or ("ports" in rule and protocol not in ("tcp", "udp", "sctp")):
            raise invalid("resource.allowed.IPProtocol", protocol, "It is unknown, or takes no ports.")
        check_ports("resource.allowed.ports", rule.get("ports", []))
    check_tags("resource.targetTags", new.get("sourceTags", []) + new.get("targetTags", []))
    if {"sourceTags", "targetTags"} & new.keys() and {"sourceServiceAccounts", "targetServiceAccounts"} & new.keys():
        raise invalid("resource.targetTags", "", "Tags and service accounts cannot be used in the same rule.")
    ranges = new.get("sourceRanges", []) + new.get("destinationRanges", [])
    if len({subnet_range(text, "resource.sourceRanges").version for text in ranges}) > 1:
        raise invalid("resource.sourceRanges", ranges, "Mixture of IPv4 and IPv6 in the same rule is not allowed.")
    # A rule that names no source lets everybody in.
    if new["direction"] == "INGRESS" and not {"sourceRanges", "sourceTags", "sourceServiceAccounts"} & new.keys():
        new["sourceRanges"] = ["0.0.0.0/0"]


def router(resources: Resources, path: str, new: Json) -> None:
    need(new, "network")
    resources.relink(path, new, "network", "networks")
    for nat in new.get("nats", []):
        need(nat, "name", "natIpAllocateOption", "sourceSubnetworkIpRangesToNat")
        resources.relink(path, nat, "natIps", "addresses")
        if ("natIps" in nat) != (nat["natIpAllocateOption"] == "MANUAL_ONLY"):
            raise invalid("resource.nats.natIps", "", "They go with MANUAL_ONLY, and only with it.")
        if ("subnetworks" in nat) != (nat["sourceSubnetworkIpRangesToNat"] == "LIST_OF_SUBNETWORKS"):
            raise invalid("resource.nats.subnetworks", "", "They go with LIST_OF_SUBNETWORKS, and only with it.")
        for served in nat.get("subnetworks", []):
            resources.relink(path, served, "name", "subnetworks")
            fill(served, sourceIpRangesToNat=["ALL_IP_RANGES"])
        fill(nat, type="PUBLIC", endpointTypes=["ENDPOINT_TYPE_VM"], enableEndpointIndependentMapping=False)
    near = resources.listed(path.rpartition("/")[0]) | {path: new}
    nats = [nat for each in near.values() if each["network"] == new["network"] for nat in each.get("nats", [])]
    if len(nats) > 1 and any(nat["sourceSubnetworkIpRangesToNat"] == "ALL_SUBNETWORKS_ALL_IP_RANGES" for nat in nats):
        raise invalid("resource.nats", "", "A NAT for all subnetworks must be the only one of its network and region.")


def route(resources: Resources, path: str, new: Json) -> None:
    subnet_range(new["destRange"], "resource.destRange")
    for field, collection in (
        ("network", "networks"),
        ("nextHopGateway", "gateways"),
        ("nextHopInstance", "instances"),
    ):
        resources.relink(path, new, field, collection)
    if sum(field.startswith("nextHop") for field in new) != 1:
        raise invalid("resource.nextHopGateway", "", "A route has exactly one next hop.")


def address(resources: Resources, path: str, new: Json) -> None:
    fill(new, addressType="EXTERNAL", networkTier="PREMIUM", description="")
    if (new["addressType"] == "INTERNAL") != ("subnetwork" in new):
        raise invalid("resource.subnetwork", "", "An internal address needs one, and an external one takes none.")
    resources.relink(path, new, "subnetwork", "subnetworks")
    if "subnetwork" in new:
        fill(new, purpose="GCE_ENDPOINT")
    new["address"] = resources.take_address(new.get("subnetwork"), new.get("address"), may_be_reserved=False)


def health_check(_: Resources, path: str, new: Json) -> None:
    fill(new, checkIntervalSec=5, timeoutSec=5, healthyThreshold=2, unhealthyThreshold=2)
    if new["timeoutSec"] > new["checkIntervalSec"]:
        raise invalid("resource.timeoutSec", new["timeoutSec"], "It cannot be greater than checkIntervalSec.")
    if "/httpHealthChecks/" in path:
        return fill(new, port=80, requestPath="/", host="")
    need(new, "type")
    if [field for field in new if field.endswith("HealthCheck")] != [own := f"{new['type'].lower()}HealthCheck"]:
        raise invalid("resource.type", new["type"], f"It needs {own}, and no other kind of check.")
    fill(new[own], proxyHeader="NONE", requestPath="/" if new["type"].startswith("HTTP") else None)


def target_pool(resources: Resources, path: str, new: Json) -> None:
    resources.relink(path, new, "healthChecks", "httpHealthChecks")
    fill(new, sessionAffinity="NONE")


def backend_service(resources: Resources, path: str, new: Json) -> None:
    fill(new, loadBalancingScheme="EXTERNAL", protocol="TCP", sessionAffinity="NONE", timeoutSec=30, description="")
    fill(new, connectionDraining={"drainingTimeoutSec": 0})
    need(new, "healthChecks")
    resources.relink(path, new, "healthChecks", "healthChecks")
    resources.relink(path, new, "network", "networks")
    is_regional, scheme = "/regions/" in path, new["loadBalancingScheme"]
    if len(new["healthChecks"]) > 1 or (is_regional and scheme == "EXTERNAL" and "/global/" in new["healthChecks"][0]):
        raise invalid("resource.healthChecks", "", "It takes one, which is regional for an external regional service.")
    for backend in new.get("backends", []):
        resources.relink(path, backend, "group", "instanceGroups")
        fill(backend, balancingMode="CONNECTION")
        if is_regional and scheme in ("INTERNAL", "EXTERNAL") and backend["balancingMode"] != "CONNECTION":
            raise invalid("resource.backends.balancingMode", backend["balancingMode"], "It must be CONNECTION.")


def forwarding_rule(resources: Resources, path: str, new: Json) -> None:
    fill(new, loadBalancingScheme="EXTERNAL", IPProtocol="TCP", networkTier="PREMIUM", description="")
    if ("target" in new) == ("backendService" in new):
        raise invalid("resource.target", "", "Exactly one of target and backendService must be specified.")
    fields = {"target": "targetPools", "backendService": "backendServices", "subnetwork": "subnetworks"}
    for field, collection in (fields | {"network": "networks"}).items():
        resources.relink(path, new, field, collection)
    scheme = resources.get(path_of(new.get("target") or new["backendService"])).get("loadBalancingScheme", "EXTERNAL")
    if new["loadBalancingScheme"] != scheme:
        raise invalid("resource.loadBalancingScheme", new["loadBalancingScheme"], "It must be that of its backend.")
    is_internal, ports = scheme == "INTERNAL", [field for field in ("ports", "portRange", "allPorts") if new.get(field)]
    if len(ports) > 1 or len(new.get("ports", [])) > 5 or ("target" in new and "ports" in new):
        raise invalid("resource.ports", "", "Give up to five ports, a range or all. A target pool takes a range.")
    if is_internal != ("subnetwork" in new) or (is_internal and ports in ([], ["portRange"])):
        raise invalid("resource.subnetwork", "", "An internal rule, and only that, needs one, and ports or allPorts.")
    check_ports("resource.ports", new.get("ports", []) + [new.get("portRange", "1")])
    if new.get("portRange", "").isdigit():
        new["portRange"] = f"{new['portRange']}-{new['portRange']}"
    if is_internal:
        new["network"] = resources.get(path_of(new["subnetwork"]))["network"]
    if path not in resources.state.resources:
        wanted = new.get("IPAddress")
        if wanted and "/" in wanted:
            wanted = resources.get(path_of(resources.link(path, "IPAddress", wanted, "addresses")))["address"]
        # Rules may share an external address.
        is_shared = not is_internal and any(each["address"] == wanted for each in resources.all("addresses").values())
        new["IPAddress"] = wanted if is_shared else resources.take_address(new.get("subnetwork"), wanted)
