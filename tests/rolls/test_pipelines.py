"""The example pipelines, from a pull request to a validated roll, with each job's own IAM permissions."""

import json
import subprocess

from runners import GitHub, GitLab
from stage import PROV, RollTest, emulator, manifest

STORE = "example-prov-state"
POLICIES = {
    "iam": ["--phase=iam"],
    "network": ["--phase=network"],
    "cluster": ["--phase=cluster"],
    "preview": ["--read-only", "--preflight"],
}


class Pipelines(RollTest):
    def setUp(self):
        super().setUp()
        self.name, self.log = "demo.example.com", ""
        self.machines.static_pods = ["etcd-main", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]
        self.spec, self.groups = manifest(workers=1)
        self.spec["prov"] = {"roles": {name: f"arn:aws:iam::123456789012:role/prov-{name}" for name in POLICIES}}
        self.commit()

        session = emulator.boto3.Session("test", "test", region_name="us-east-1")
        self.aws = {name: session.client(name, endpoint_url=self.direct) for name in ("s3", "iam", "sts")}
        self.aws["s3"].create_bucket(Bucket=STORE)
        trust = {"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}
        trust = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
        for name, flags in POLICIES.items():
            command = [PROV, "toolbox", "iam-policy", "-f=cluster", f"--state=s3://{STORE}", *flags]
            policy = subprocess.check_output(command, env=self.environment(), cwd=self.folder, text=True)
            self.aws["iam"].create_role(RoleName=f"prov-{name}", AssumeRolePolicyDocument=trust)
            self.aws["iam"].put_role_policy(RoleName=f"prov-{name}", PolicyName="prov", PolicyDocument=policy)
        roles = self.spec["prov"]["roles"].values()
        self.logins = {role: self.aws["sts"].assume_role(RoleArn=role, RoleSessionName="job") for role in roles}
        self.proxy.set_weather(emulator.Weather(rights=True))

    def commit(self):
        self.write(self.spec, self.groups)
        (self.folder / "cluster").mkdir(exist_ok=True)
        (self.folder / "cluster.yaml").replace(self.folder / "cluster/cluster.yaml")

    def shell(self, script, variables, role):
        """The role's temporary credentials stand in for the CI system's own way to log in."""
        environment = self.environment() | {"PATH": f"{PROV.parent}:/usr/bin:/bin"}
        environment |= {name: value for name, value in variables.items() if not name.startswith("AWS_")}
        if role:
            login = self.logins[role]["Credentials"]
            environment["AWS_ACCESS_KEY_ID"] = login["AccessKeyId"]
            environment["AWS_SECRET_ACCESS_KEY"] = login["SecretAccessKey"]
            environment["AWS_SESSION_TOKEN"] = login["SessionToken"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # The pipelines themselves would wait for a quarter of an hour.
        command = ["timeout", "180", "bash", "-euc", script]
        ran = subprocess.run(command, env=environment, cwd=self.folder, check=False, **pipes)
        self.log += f"$ {script}\n{ran.stdout}"
        return ran.returncode

    def passes(self, event):
        """Returns the phases whose jobs have run, and so were approved."""
        self.log = ""
        codes = event()
        self.assertEqual(set(codes.values()), {0}, self.log)
        return [job for job in codes if job in ("iam", "network", "cluster")]

    def deliver(self, runner):
        """Takes the manifest through a pull request and its merge. Returns the phases that have run."""
        self.commit()
        before = self.machines.running()
        self.passes(runner.pull_request)
        self.assertIn("Preflight found no", self.log)
        self.assertEqual(self.machines.running(), before)
        phases = self.passes(runner.merge)
        self.assertIn("Your cluster demo.example.com is ready", self.log)
        comment = (self.folder / "preview.md").read_text()
        self.assertEqual({name for name in before if name in comment}, set(before) - set(self.machines.running()))
        return phases

    def test_a_cluster_is_built_and_upgraded_on_github_and_changed_on_gitlab(self):
        github, gitlab = GitHub(self.shell, self.folder), GitLab(self.shell, self.folder)
        self.assertEqual(self.deliver(github), ["iam", "network", "cluster"])

        self.spec["kubernetesVersion"] = "1.34.10"
        self.assertEqual(self.deliver(github), ["cluster"])
        self.assertEqual([machine.version for machine in self.machines.running().values()], ["1.34.10"] * 2)

        statement = {"Effect": "Allow", "Action": "s3:ListAllMyBuckets", "Resource": "*"}
        self.spec |= {"sshAccess": ["192.0.2.0/24"], "additionalPolicies": {"node": json.dumps([statement])}}
        self.groups["nodes"]["machineType"] = "m5.large"
        self.assertEqual(self.deliver(gitlab), ["iam", "network", "cluster"])
        (worker,) = [machine for machine in self.machines.running().values() if machine.group == "nodes"]
        self.assertEqual(worker.machine_type, "m5.large")
        for runner in (github, gitlab):
            self.assertEqual(self.passes(runner.by_hand), [])
        self.passes(github.night)

        with self.proxy.turn:
            self.ec2().create_tags([worker.id], {"prov/config": "other"})
        for runner in (github, gitlab):
            self.log = ""
            self.assertEqual(max(runner.night().values()), 2, self.log)
            self.assertRegex(self.log, rf"{worker.id} +nodes")

        validation = 'prov validate cluster -o json | jq -e ".formatVersion == 1 and .ready and (.nodes | length) == 2"'
        variables = {"PROV_STATE_STORE": f"s3://{STORE}", "PROV_ROLE_ARN": "none"}
        self.assertEqual(self.shell(validation, variables, self.spec["prov"]["roles"]["preview"]), 0, self.log)
