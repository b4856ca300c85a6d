"""What takes time: NAT gateways, endpoints, attachments, and the interfaces that outlast what they belonged to."""

import math
import time

from .exchange import Answer, Request, entries

# For each call: the field that names its resource, and the state that this is then in.
SLOW = {
    "CreateNatGateway": ("natGatewayId", "pending"),
    "DeleteNatGateway": ("natGatewayId", "deleting"),
    "CreateVpcEndpoint": ("vpcEndpointId", "pending"),
    "DeleteVpcEndpoints": ("vpcEndpointId", "deleting"),
    "CreateTransitGatewayVpcAttachment": ("transitGatewayAttachmentId", "pending"),
}
LISTS = {
    "DescribeNatGateways": "natGatewayId",
    "DescribeVpcEndpoints": "vpcEndpointId",
    "DescribeTransitGatewayVpcAttachments": "transitGatewayAttachmentId",
}


class Slowness:
    def __init__(self, seconds: float, needs_acceptance: bool) -> None:
        self.seconds = seconds
        self.needs_acceptance = needs_acceptance
        self.states: dict[str, tuple[str, float]] = {}
        self.held_until: dict[str, float] = {}

    def note_write(self, request: Request, answer: Answer, released: set[str]) -> None:
        until = time.monotonic() + self.seconds
        self.held_until |= dict.fromkeys(released, until)
        if request.action in SLOW:
            field, state = SLOW[request.action]
            if self.needs_acceptance and request.action == "CreateTransitGatewayVpcAttachment":
                state, until = "pendingAcceptance", math.inf
            name = answer.tree().findtext(f".//{field}") or request.form.get("VpcEndpointId.1", "")
            self.states[name] = (state, until)

    def still_held(self) -> set[str]:
        return {name for name, until in self.held_until.items() if until > time.monotonic()}

    def present_states(self) -> dict[str, str]:
        return {name: state for name, (state, until) in self.states.items() if until > time.monotonic()}

    def view(self, request: Request, answer: Answer) -> Answer:
        if request.action not in LISTS or answer.status != 200:
            return answer
        root = answer.tree()
        for name, state in self.present_states().items():
            for _, entry in entries(root, LISTS[request.action], name):
                entry.findall("state")[0].text = state
        return answer.with_tree(root)
