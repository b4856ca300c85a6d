"""What AWS finishes after it has answered. Each lasts for a number of calls, so a test need not wait for a clock."""

import collections
from xml.etree import ElementTree

from moto.ec2.models import ec2_backends

from . import balancers
from .exchange import Answer, Refusal, Request, entries

ADDRESS_TAKEN = [
    Refusal("AuthFailure", "You do not have permission to access the specified resource."),
    Refusal("InvalidNetworkInterfaceID.NotFound", "The networkInterface ID does not exist"),
]


def zone_key(balancer: str, zone: str) -> str:
    """It starts with the description of the load balancer's network interfaces."""
    return f"ELB {balancer.partition(':loadbalancer/')[2]} in {zone}"


class Settling:
    def __init__(self, calls: int) -> None:
        self.calls = calls
        # By Elastic IP, target group, load balancer or `zone_key`.
        self.remaining: collections.Counter[str] = collections.Counter()

    def _is_unsettled(self, key: str) -> bool:
        """Asking counts as one call."""
        if not self.remaining[key]:
            return False
        self.remaining[key] -= 1
        return True

    def released_by(self, request: Request) -> set[str]:
        """What this write will let go of. It is asked before the write takes effect."""
        if request.action == "DeleteNatGateway":
            gateway = ec2_backends[request.account][request.region].nat_gateways.get(request.form["NatGatewayId"])
            return {address.get("allocationId", "") for address in gateway.address_set} if gateway else set()
        if request.service != "elbv2" or not (balancer := balancers.named(request)):
            return set()
        if request.action in ("DeleteListener", "DeleteLoadBalancer"):
            return balancers.target_groups(balancer)
        if request.action == "SetSubnets":
            removed = {subnet.availability_zone for subnet in balancer.subnets} - set(balancers.asked_zones(request))
            return {zone_key(balancer.arn, zone) for zone in removed}
        return set()

    def note_write(self, request: Request, answer: Answer, released: set[str]) -> None:
        for key in released:
            self.remaining[key] = self.calls
        if request.action == "CreateLoadBalancer":
            self.remaining[answer.tree().findtext(".//LoadBalancerArn", "")] = self.calls

    def check(self, request: Request) -> None:
        form = request.form
        if request.action == "ReleaseAddress" and self._is_unsettled(form["AllocationId"]):
            raise ADDRESS_TAKEN[self.remaining[form["AllocationId"]] % 2]
        if request.action == "CreateListener" and self._is_unsettled(form.get(balancers.TARGET_GROUP, "")):
            raise balancers.TARGET_GROUP_TAKEN
        if request.action == "SetSubnets":
            for zone in balancers.asked_zones(request):
                if self._is_unsettled(zone_key(form["LoadBalancerArn"], zone)):
                    raise balancers.ZONE_TAKEN

    def view(self, request: Request, answer: Answer) -> Answer:
        if not self.calls or answer.status != 200:
            return answer
        if request.action == "DescribeLoadBalancers":
            return self._with_provisioning(answer)
        if request.action == "DescribeNetworkInterfaces":
            return self._with_removed_zones(request, answer)
        return answer

    def _with_provisioning(self, answer: Answer) -> Answer:
        root = answer.tree()
        for arn in list(self.remaining):
            for _, entry in entries(root, "LoadBalancerArn", arn):
                if self._is_unsettled(arn):
                    entry.findall("State/Code")[0].text = "provisioning"
        return answer.with_tree(root)

    def _with_removed_zones(self, request: Request, answer: Answer) -> Answer:
        """moto gives a load balancer no interfaces. A search by description finds those that are on their way out."""
        root = answer.tree()
        for key in list(self.remaining):
            description, _, zone = key.partition(" in ")
            if zone and description in request.form.values() and self._is_unsettled(key):
                interface = ElementTree.SubElement(root.findall("networkInterfaceSet")[0], "item")
                ElementTree.SubElement(interface, "availabilityZone").text = zone
        return answer.with_tree(root)
