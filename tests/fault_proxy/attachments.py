"""What EC2 refuses of VPC endpoints and transit gateway attachments, and moto lets by."""

from typing import Any

from moto.ec2.models import ec2_backends

from .exchange import Refusal, Request

ATTACHMENT_CALLS = ("CreateTransitGatewayVpcAttachment", "ModifyTransitGatewayVpcAttachment")


def listed(request: Request, *parameters: str) -> set[str]:
    return {value for name, value in request.form.items() if name.partition(".")[0] in parameters}


def live_endpoints(ec2: Any) -> list[Any]:
    return [endpoint for endpoint in ec2.vpc_end_points.values() if endpoint.state != "deleted"]


def check_zones(ec2: Any, request: Request, present: list[str]) -> None:
    added = listed(request, "SubnetId", "SubnetIds", "AddSubnetId", "AddSubnetIds")
    subnets = set(present) - listed(request, "RemoveSubnetId", "RemoveSubnetIds") | added
    if len({ec2.get_subnet(subnet).availability_zone for subnet in subnets}) < len(subnets):
        raise Refusal("DuplicateSubnetsInSameZone", "Two of the subnets are in one Availability Zone")


def check_endpoint(ec2: Any, request: Request) -> None:
    form = request.form
    own = ec2.vpc_end_points.get(form.get("VpcEndpointId"))
    vpc = ec2.get_vpc(own.vpc_id if own else form["VpcId"])
    service = own.service_name if own else form["ServiceName"]
    others = [
        other
        for other in live_endpoints(ec2)
        if other is not own and other.vpc_id == vpc.id and other.service_name == service
    ]
    check_zones(ec2, request, own.subnet_ids if own else [])
    tables = listed(request, "RouteTableId", "AddRouteTableId")
    if any(tables & set(other.route_table_ids) for other in others):
        raise Refusal("RouteAlreadyExists", f"A route table already has a route to the prefix list of {service}")
    if form.get("PrivateDnsEnabled") != "true":
        return
    if not (vpc.enable_dns_support and vpc.enable_dns_hostnames):
        raise Refusal("InvalidParameter", "Private DNS needs the VPC's enableDnsSupport and enableDnsHostnames")
    if any(other.private_dns_enabled and other.subnet_ids for other in others):
        raise Refusal("InvalidParameter", f"There is already a conflicting DNS domain for {service} in {vpc.id}")
    is_for_outside = form.get("DnsOptions.PrivateDnsOnlyForInboundResolverEndpoint", "true") == "true"
    if service.endswith(".s3") and is_for_outside and not any(other.route_table_ids for other in others):
        raise Refusal("InvalidParameter", "PrivateDnsOnlyForInboundResolverEndpoint needs a gateway endpoint")


def check(request: Request, states: dict[str, str]) -> None:
    """`states` holds those of the resources that are not available yet, or no longer, by id."""
    if request.service != "ec2":
        return
    ec2, form = ec2_backends[request.account][request.region], request.form
    if request.action in ("CreateVpcEndpoint", "ModifyVpcEndpoint"):
        check_endpoint(ec2, request)
    elif request.action in ATTACHMENT_CALLS:
        own: Any = ec2.transit_gateway_attachments.get(form.get("TransitGatewayAttachmentId", ""))
        if own and own.id in states:
            raise Refusal("IncorrectState", f"{own.id} is {states[own.id]}")
        check_zones(ec2, request, own.subnet_ids if own else [])
    elif request.action == "DeleteTransitGatewayVpcAttachment":
        if (name := form["TransitGatewayAttachmentId"]) not in ec2.transit_gateway_attachments:
            raise Refusal("InvalidTransitGatewayAttachmentID.NotFound", f"{name} was deleted or does not exist")
    elif request.action in ("CreateRoute", "ReplaceRoute") and (gateway := form.get("TransitGatewayId")):
        for attachment in ec2.transit_gateway_attachments.values():
            if attachment.transit_gateway_id == gateway and attachment.id in states:
                raise Refusal("InvalidTransitGatewayID.NotFound", f"The transitGateway ID '{gateway}' does not exist")
