"""NAT gateways and load balancers that fail after the call that creates them has succeeded."""

from typing import Any

from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends

from .exchange import Answer, Refusal, Request


def fail(request: Request, answer: Answer) -> None:
    if request.action == "CreateLoadBalancer":
        arn = answer.tree().findtext(".//LoadBalancerArn", "")
        elbv2_backends[request.account][request.region].load_balancers[arn].state = "failed"
    if request.action == "CreateNatGateway":
        ec2 = ec2_backends[request.account][request.region]
        # A failed gateway holds neither its Elastic IP nor its subnet.
        gateway: Any = ec2.delete_nat_gateway(answer.tree().findtext(".//natGatewayId", ""))
        ec2.enis.pop(gateway._eni.id)
        gateway.state = "failed"
        gateway.failure_message = "Subnet has insufficient free addresses to create this NAT gateway"


def check(request: Request) -> None:
    """EC2 removes a failed NAT gateway after about an hour, and promises no way to do it sooner."""
    if request.action == "DeleteNatGateway":
        gateway = ec2_backends[request.account][request.region].nat_gateways.get(request.form["NatGatewayId"])
        if gateway and gateway.state == "failed":
            raise Refusal("NatGatewayNotFound", f"The NAT gateway {gateway.id} was not found")
