"""Refuses to delete what is in use. It looks at moto's own objects, since moto's lists keep what is gone."""

import ipaddress
from typing import Any

from moto.ec2.models import ec2_backends
from moto.elb.models import elb_backends
from moto.elbv2.models import elbv2_backends

from .attachments import live_endpoints
from .exchange import Refusal, Request

# For each call: the parameter that names the resource, and the error while something holds it.
GUARDED = {
    "DeleteVpc": ("VpcId", "DependencyViolation"),
    "DeleteSubnet": ("SubnetId", "DependencyViolation"),
    "DeleteSecurityGroup": ("GroupId", "DependencyViolation"),
    "DeleteNetworkInterface": ("NetworkInterfaceId", "InvalidNetworkInterface.InUse"),
    "ReleaseAddress": ("AllocationId", "InvalidIPAddress.InUse"),
    "DisassociateAddress": ("AssociationId", "AuthFailure"),
    "DetachInternetGateway": ("VpcId", "DependencyViolation"),
    "DisassociateVpcCidrBlock": ("AssociationId", "InvalidCidrBlock.InUse"),
}
# After these, what was held stays so for a while.
SLOW_RELEASES = (
    "DeleteNatGateway",
    "DeleteLoadBalancer",
    "DeleteAutoScalingGroup",
    "TerminateInstances",
    "DeleteVpcEndpoints",
    "ModifyVpcEndpoint",
    "DeleteTransitGatewayVpcAttachment",
)


def public(vpc: str) -> str:
    """Stands for the VPC's way to the internet, which its public addresses hold."""
    return f"public {vpc}"


def held_by_workers(ec2: Any, request: Request) -> set[str]:
    """By machines, NAT gateways and balancers."""
    held: set[str] = set()
    gone = {gateway._eni.id for gateway in ec2.nat_gateways.values() if gateway.state == "deleted"}
    for interface in ec2.enis.values():
        if interface.id not in gone and not (interface.instance and interface.instance.state == "terminated"):
            held |= {interface.subnet.id, *(group.id for group in interface.group_set)}
            held |= {interface.id} if interface.instance else set()
    gateway_interfaces = {gateway._eni.id for gateway in ec2.nat_gateways.values()}
    for address in ec2.addresses:
        if address.eni and address.eni.id in ec2.enis and address.eni.id not in gone:
            held |= {address.allocation_id, public(address.eni.subnet.vpc_id)}
            held |= {address.association_id} if address.eni.id in gateway_interfaces else set()
    for instance in ec2.all_instances():
        if instance.state != "terminated":
            held |= {instance.subnet_id, *(group.id for group in instance.security_groups)}
    for balancer in elbv2_backends[request.account][request.region].load_balancers.values():
        held |= {*(subnet.id for subnet in balancer.subnets), *(balancer.security_groups or [])}
        held |= set() if balancer.scheme == "internal" else {public(balancer.vpc_id)}
    for classic in elb_backends[request.account][request.region].load_balancers.values():
        held |= {*classic.subnets, *classic.security_groups}
    return held


def held_by_network(ec2: Any) -> set[str]:
    held: set[str] = {gateway.vpc.id for gateway in ec2.internet_gateways.values() if gateway.vpc}
    held |= {table.vpc_id for table in ec2.route_tables.values() if not table.main_association_id}
    held |= {endpoint.vpc_id for endpoint in live_endpoints(ec2)}
    for attachment in ec2.transit_gateway_attachments.values():
        held |= {attachment.resource_id, *attachment.subnet_ids}
    for subnet in ec2.describe_subnets():
        held |= {subnet.vpc_id}
        for block in ec2.get_vpc(subnet.vpc_id).cidr_block_association_set:
            if ipaddress.ip_network(subnet.cidr_block).overlaps(ipaddress.ip_network(block["cidr_block"])):
                held |= {block["association_id"]}
    for group in ec2.describe_security_groups():
        held |= set() if group.name == "default" else {group.vpc_id}
        held |= {rule.source_group.get("GroupId") for rule in group.ingress_rules + group.egress_rules} - {group.id}
    return held


def held(request: Request) -> set[str]:
    ec2 = ec2_backends[request.account][request.region]
    return held_by_workers(ec2, request) | held_by_network(ec2)


def check(request: Request, lingering: set[str]) -> None:
    if request.service == "ec2" and request.action in GUARDED:
        parameter, code = GUARDED[request.action]
        name = request.form.get(parameter, "")
        if (public(name) if request.action == "DetachInternetGateway" else name) in held(request) | lingering:
            raise Refusal(code, f"The resource '{name}' has dependencies and is in use")
