"""Reads that are behind writes. Each call meets a server that is up to date or one that is not; S3 always is."""

import dataclasses
import json
import random
import time

from .exchange import Answer, Refusal, Request, entries

# For each create: the field that names the new resource, and the error for one that is not known.
CREATES = {
    "CreateVpc": ("vpcId", "InvalidVpcID.NotFound"),
    "CreateSubnet": ("subnetId", "InvalidSubnetID.NotFound"),
    "CreateInternetGateway": ("internetGatewayId", "InvalidInternetGatewayID.NotFound"),
    "CreateEgressOnlyInternetGateway": ("egressOnlyInternetGatewayId", "InvalidGatewayID.NotFound"),
    "CreateRouteTable": ("routeTableId", "InvalidRouteTableID.NotFound"),
    "AllocateAddress": ("allocationId", "InvalidAllocationID.NotFound"),
    "CreateNatGateway": ("natGatewayId", "InvalidNatGatewayID.NotFound"),
    "CreateVpcEndpoint": ("vpcEndpointId", "InvalidVpcEndpointId.NotFound"),
    "CreateTransitGatewayVpcAttachment": ("transitGatewayAttachmentId", "InvalidTransitGatewayAttachmentID.NotFound"),
    "CreateDhcpOptions": ("dhcpOptionsId", "InvalidDhcpOptionID.NotFound"),
    "CreateSecurityGroup": ("groupId", "InvalidGroup.NotFound"),
    "CreateNetworkInterface": ("networkInterfaceId", "InvalidNetworkInterfaceID.NotFound"),
    "CreateVolume": ("volumeId", "InvalidVolume.NotFound"),
    "ImportKeyPair": ("keyPairId", "InvalidKeyPair.NotFound"),
    "CreateLaunchTemplate": ("launchTemplateId", "InvalidLaunchTemplateId.NotFound"),
    "CreateRole": ("RoleName", "NoSuchEntity"),
    "CreateInstanceProfile": ("InstanceProfileName", "NoSuchEntity"),
    "CreateLoadBalancer": ("LoadBalancerArn", "LoadBalancerNotFound"),
    "CreateTargetGroup": ("TargetGroupArn", "TargetGroupNotFound"),
    "CreateListener": ("ListenerArn", "ListenerNotFound"),
}
# How other services say that they do not know one of EC2's resources.
ELSEWHERE = {
    ("elbv2", "vpcId"): ("ValidationError", "The VPC ID '{}' is not found"),
    ("elbv2", "subnetId"): ("SubnetNotFound", "The subnet ID '{}' is not valid"),
    ("elbv2", "groupId"): ("InvalidSecurityGroup", "Security group '{}' does not exist"),
    ("autoscaling", "subnetId"): ("ValidationError", "The subnet ID '{}' does not exist"),
    ("autoscaling", "launchTemplateId"): ("ValidationError", "The launch template with ID {} does not exist."),
    ("autoscaling", "TargetGroupArn"): ("ValidationError", "Provided Target Groups may not be valid. ({})"),
}


@dataclasses.dataclass
class News:
    service: str
    field: str
    name: str
    code: str
    until: float

    def refusal(self, request: Request) -> Refusal | None:
        # A filter that matches nothing is no error.
        named = [name for name, value in request.form.items() if self.name in value.split(",") and "Filter" not in name]
        if self.service == "kms":
            named = [name for name, value in request.document.items() if value == self.name]
        if self.service == "iam":
            named = [name for name in named if name == self.field and not request.action.startswith("Create")]
        if named and request.service == self.service:
            return Refusal(self.code, f"'{self.name}' does not exist", 404 if self.service == "iam" else 400)
        if named and (other := ELSEWHERE.get((request.service, self.field))):
            return Refusal(other[0], other[1].format(self.name))
        return None


class Lag:
    def __init__(self, longest: float) -> None:
        self.longest = longest
        self.news: list[News] = []
        self.answers: dict[tuple[str, str, str], tuple[float, Answer]] = {}
        self.profiles_known = 0.0

    def check(self, request: Request, is_behind: bool) -> None:
        self.news = [news for news in self.news if news.until > time.monotonic()]
        if request.action == "CreateAutoScalingGroup" and time.monotonic() < self.profiles_known:
            cause = "Value for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name"
            raise Refusal("ValidationError", f"You must use a valid fully-formed launch template. {cause}")
        for news in self.news if is_behind else []:
            if refusal := news.refusal(request):
                raise refusal

    def note_write(self, request: Request, answer: Answer, dice: random.Random) -> None:
        if request.action == "AddRoleToInstanceProfile":
            self.profiles_known = time.monotonic() + self.longest
        if self.longest and request.action == "CreateKey":
            arn, until = json.loads(answer.body)["KeyMetadata"]["Arn"], time.monotonic() + dice.uniform(0, self.longest)
            self.news.append(News("kms", "KeyId", arn, "NotFoundException", until))
        if self.longest and request.action in CREATES:
            field, code = CREATES[request.action]
            until = time.monotonic() + dice.uniform(0, self.longest)
            self.news.append(News(request.service, field, answer.tree().findtext(f".//{field}") or "", code, until))

    def view(self, request: Request, answer: Answer, is_behind: bool) -> Answer:
        """The answer to a read: as it is, as it was a moment ago, or without what is new."""
        if not self.longest or request.service == "s3":
            return answer
        key = (request.service, request.path, request.action + str(request.form or request.document))
        given, earlier = self.answers.get(key, (0, answer))
        if is_behind and time.monotonic() - given < self.longest:
            return earlier
        self.answers[key] = (time.monotonic(), answer)
        if not is_behind or answer.status != 200 or request.is_json:
            return answer
        root = answer.tree()
        for news in self.news:
            for holder, entry in list(entries(root, news.field, news.name)):
                holder.remove(entry)
        return answer.with_tree(root)
