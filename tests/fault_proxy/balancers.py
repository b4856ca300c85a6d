"""Refuses the changes to a network load balancer that AWS refuses."""

from typing import Any

from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends

from .exchange import Refusal, Request

TARGET_GROUP = "DefaultActions.member.1.TargetGroupArn"
TARGET_GROUP_TAKEN = Refusal(
    "TargetGroupAssociationLimit", "The target group cannot be associated with more than one load balancer"
)
ZONE_TAKEN = Refusal(
    "InvalidConfigurationRequest", "The Availability Zone is already associated with the load balancer"
)


def every(request: Request) -> list[Any]:
    return list(elbv2_backends[request.account][request.region].load_balancers.values())


def named(request: Request) -> Any:
    """The load balancer that the call is about, itself or through one of its listeners."""
    for balancer in every(request):
        if request.form.get("LoadBalancerArn") == balancer.arn or request.form.get("ListenerArn") in balancer.listeners:
            return balancer
    return None


def target_groups(balancer: Any) -> set[str]:
    actions = (action for listener in balancer.listeners.values() for action in listener.default_actions)
    return {action.data["TargetGroupArn"] for action in actions if "TargetGroupArn" in action.data}


def asked_zones(request: Request) -> dict[str, dict[str, str]]:
    """The subnet mappings of a SetSubnets, by zone."""
    ec2 = ec2_backends[request.account][request.region]
    mappings: dict[str, dict[str, str]] = {}
    for name, value in request.form.items():
        if name.startswith("SubnetMappings.member."):
            member, _, key = name.rpartition(".")
            mappings.setdefault(member, {})[key] = value
    zone_of = {subnet.id: subnet.availability_zone for subnet in ec2.describe_subnets()}
    return {zone_of.get(mapping["SubnetId"], ""): mapping for mapping in mappings.values()}


def check_subnets(request: Request, balancer: Any) -> None:
    asked = asked_zones(request)
    if not asked:
        raise Refusal("ValidationError", "At least one subnet must be specified")
    for zone in balancer.availability_zones:
        present = {"SubnetId": zone["SubnetId"]}
        for address in zone["LoadBalancerAddresses"]:
            present |= address
        if asked.get(zone["ZoneName"], present) != present:
            raise ZONE_TAKEN


def check(request: Request) -> None:
    if request.action not in ("SetSubnets", "CreateListener", "ModifyListener") or not (balancer := named(request)):
        return
    if request.action == "SetSubnets":
        check_subnets(request, balancer)
    elif any(
        request.form.get(TARGET_GROUP) in target_groups(other) for other in every(request) if other is not balancer
    ):
        raise TARGET_GROUP_TAKEN
