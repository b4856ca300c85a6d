"""A cluster that is applied on an emulator, so that changes to it can be previewed."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from functools import cache
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
sys.path += [str(REPOSITORY / "scripts"), str(REPOSITORY / "tests")]

import emulator
from gce_fake import Fake, serving

import yaml

PROV = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target")).resolve() / "debug/prov"
NAME = "test.example.com"
KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
# A run fetches and renders each changed chart. This one is an empty file, whatever its name and version.
HELM = '#!/bin/sh\n[ "$1" != pull ] || : >pulled/chart.tgz\n'


@cache
def moto():
    return emulator.serve(emulator.moto_behind_proxy().moto)


def empty_account():
    """Makes what other teams own. Returns its ids, by the words that stand for them in the cases."""
    reset = urllib.request.Request(f"{moto()}/moto-api/reset", method="POST")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(reset).close()
    session = emulator.boto3.Session(region_name="us-east-1", **KEYS)
    ec2, iam, route53, s3 = (session.client(name, endpoint_url=moto()) for name in ("ec2", "iam", "route53", "s3"))
    for zone in ("example.com", NAME):
        route53.create_hosted_zone(Name=zone, CallerReference=zone)
    for bucket in ("planted", "discovery"):
        s3.create_bucket(Bucket=bucket)
    ec2.create_key_pair(KeyName="planted")
    iam.create_instance_profile(InstanceProfileName="planted")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(VpcId=vpc, InternetGatewayId=gateway)
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.9.0/24", AvailabilityZone="us-east-1a")["Subnet"]
    address = ec2.allocate_address(Domain="vpc")
    return {
        "THE-VPC": vpc,
        "THE-SUBNET": subnet["SubnetId"],
        "THE-GROUP": ec2.create_security_group(GroupName="theirs", Description="x", VpcId=vpc)["GroupId"],
        "THE-ALLOCATION": address["AllocationId"],
        "THE-ADDRESS": address["PublicIp"],
    }


def as_yaml(manifests):
    def document(key, spec):
        kind = key if key in ("Cluster", "SSHCredential") else "InstanceGroup"
        metadata = {"name": NAME if kind == "Cluster" else key.lower()}
        return {"apiVersion": "kops.k8s.io/v1alpha2", "kind": kind, "metadata": metadata, "spec": spec}

    return yaml.safe_dump_all(json.loads(json.dumps([document(*entry) for entry in manifests.items()])))


class Stage:
    def __init__(self, home, google):
        self.home, self.ids = home, empty_account()
        (home / "helm").write_text(HELM)
        (home / "helm").chmod(0o755)
        credentials = {"type": "authorized_user", "client_id": "test", "client_secret": "test"}
        credentials |= {"refresh_token": "owner", "token_uri": f"{google}/token"}
        (home / "google.json").write_text(json.dumps(credentials))
        services = ("COMPUTE", "DNS", "IAM", "CLOUDKMS", "CLOUDRESOURCEMANAGER", "STORAGE")
        self.environment = {f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service}": google for service in services}
        self.environment |= {name.upper(): value for name, value in KEYS.items()} | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": moto(),
            "GOOGLE_APPLICATION_CREDENTIALS": home / "google.json",
            "HOME": home,
            "PATH": home,
            "PROV_STATE_STORE": home / "state",
        }

    def with_ids(self, text):
        for word, real in self.ids.items():
            text = text.replace(word, real)
        return text

    def update(self, manifests, *flags):
        command = [PROV, "update", "cluster", "-f", "-", "--max-task-duration=1m", *flags]
        text = self.with_ids(as_yaml(manifests))
        return subprocess.run(command, input=text, env=self.environment, capture_output=True, text=True, check=False)


@contextmanager
def staged(manifests):
    with tempfile.TemporaryDirectory() as home, serving(Fake()) as google:
        stage = Stage(Path(home), google)
        applied = stage.update(manifests, "--yes", "--output=json")
        assert applied.returncode == 0, applied.stderr
        assert "since it may hold a secret" not in applied.stdout, "a built-in addon is taken for a secret"
        yield stage
