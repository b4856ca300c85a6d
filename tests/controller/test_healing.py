"""What a controller mends by itself, and what it asks about."""

import json
import signal
import time
from unittest import mock

from yard import DISK, REPOSITORY, VPC, YardTest, stack, subnet

# isort: split
from fault_proxy.exchange import Refusal

import yaml


class Healing(YardTest):
    def follow(self, *flags):
        return self.controller(f"--folder={self.folder}", *flags)

    def test_a_stack_converges_and_a_lost_subnet_returns_with_its_dependants(self):
        resources = {
            "note": {"kind": "ssm.parameter", "spec": {"name": "/subnet", "value": "${task.subnet.id}"}},
            "gateway": {"kind": "aws.internet_gateway", "spec": {"vpc": "${task.vpc.id}"}},
            "subnet": subnet(),
            "disk": DISK,
            "vpc": VPC,
        }
        watch = self.start("controller", "status", "--watch", "-o=json")
        self.put("one", stack("one", resources))
        controller = self.follow("--resync=2s")
        first = self.reaches("stack/one", "succeeded")["resources"]["subnet"]["id"]
        self.assertEqual([len(self.made(sort)) for sort in ("Vpcs", "Subnets", "InternetGateways", "Volumes")], [1] * 4)

        def states():
            lines = [json.loads(line) for line in watch.said().splitlines()]
            return [line["state"] for line in lines if line["resource"] == "subnet"]

        self.eventually(lambda: states()[-1:] == ["ready"])
        self.aws("ec2", "delete_subnet", SubnetId=first)
        runs = controller.metric("run_seconds_count")
        [again] = self.eventually(lambda: self.made("Subnets"))
        # Only a run that had read before the deletion may have ended meanwhile, and the one that mends.
        self.assertLessEqual(controller.metric("run_seconds_count"), runs + 2)
        value = lambda: self.aws("ssm", "get_parameter", Name="/subnet")["Parameter"]["Value"]
        self.eventually(lambda: value() == again["SubnetId"] and states()[-3:] == ["lost", "provisioning", "ready"])
        self.assertIn("waiting", states())

        del resources["gateway"]
        self.put("one", stack("one", resources, controller={"allowDestructiveChanges": True}))
        self.reaches("stack/one", "pending", "its file as it is, to delete `gateway`")
        self.assertEqual(len(self.made("InternetGateways")), 1)
        self.assertEqual([controller.get(path) for path in ("/healthz", "/readyz")], ["ok\n"] * 2)
        self.assertEqual(controller.end(signal.SIGTERM), 0)
        self.follow("--delete-after=1s")
        self.eventually(lambda: '"terminating"' in watch.said())
        self.reaches("stack/one", "succeeded", generation=2)
        self.assertEqual(self.made("InternetGateways"), [])

    def test_lost_data_and_destruction_wait_for_approval(self):
        self.put("one", stack("one", {"disk": DISK, "vpc": VPC, "subnet": subnet()}))
        controller = self.follow("--delete-after=1s")
        resources = self.reaches("stack/one", "succeeded")["resources"]
        self.aws("ec2", "delete_volume", VolumeId=resources["disk"]["id"])
        self.aws("ec2", "delete_subnet", SubnetId=resources["subnet"]["id"])
        status = self.reaches("stack/one", "pending", "make the lost `disk` again")
        self.eventually(lambda: self.made("Subnets"))
        self.let_run(controller)
        self.assertEqual(
            (self.statuses()["stack/one"]["resources"]["disk"]["state"], self.made("Volumes")), ("lost", [])
        )
        self.assertIn("is not the token", self.prov("controller", "approve", "stack/one", "other", exits=1))
        self.prov("controller", "approve", "stack/one", status["approval"]["token"])
        self.reaches("stack/one", "succeeded")
        self.assertEqual(len(self.made("Volumes")), 1)

        self.put("one", stack("one", {"disk": DISK, "vpc": VPC, "subnet": subnet("10.0.2.0/24")}))
        second = self.reaches("stack/one", "pending", "waits for approval to replace `subnet`")
        self.prov("controller", "approve", "stack/one", status["approval"]["token"], exits=1)
        self.assertEqual([one["CidrBlock"] for one in self.made("Subnets")], ["10.0.1.0/24"])
        self.prov("controller", "approve", "one", second["approval"]["token"])
        self.reaches("stack/one", "succeeded")
        self.assertEqual([one["CidrBlock"] for one in self.made("Subnets")], ["10.0.2.0/24"])

    def test_a_file_that_is_missing_cut_short_or_invalid_deletes_nothing(self):
        free = {"controller": {"allowDestructiveChanges": True}}
        whole = stack("one", {}, **free).replace("  resources: {}\n", "")
        short = whole + "  resources:\n    vpc: " + json.dumps(VPC) + "\n"
        whole = short + "    subnet: " + json.dumps(subnet()) + "\n"
        self.put("one", whole)
        self.put("other", stack("other", {}))
        controller = self.follow("--delete-after=1h")
        self.reaches("stack/one", "succeeded")
        before = self.writes()
        for text, stage in [(short, "pending"), ("", "failed"), (None, "pending"), (whole[:-9], "failed")]:
            (self.folder / "one.yaml").unlink() if text is None else self.put("one", text)
            self.reaches("stack/one", stage)
            self.let_run(controller)
        self.put("one", whole)
        self.reaches("stack/one", "succeeded")
        controller.end(signal.SIGTERM)

        (self.folder / "one.yaml").rename(self.folder / "moved.yaml")
        self.put("moved", whole[:-9])
        controller = self.follow("--delete-after=100ms")
        self.reaches("stack/one", "failed", "its manifest is missing")
        for file in self.folder.iterdir():
            file.unlink()
        self.reaches("stack/one", "pending", "waits for approval")
        self.assertEqual(self.writes(), before)
        self.put("other", stack("other", {}))
        self.eventually(lambda: "stack/one" not in self.statuses())
        self.assertEqual(self.made("Vpcs"), [])

    def test_a_deletion_that_is_denied_is_tried_again(self):
        vpc = VPC | {"lifecycle": "WarnIfInsufficientAccess"}
        self.put("one", stack("one", {"vpc": vpc}, controller={"allowDestructiveChanges": True}))
        self.put("other", stack("other", {}))
        self.follow("--delete-after=100ms", "--max-backoff=2s")
        self.reaches("stack/one", "succeeded")

        def deny(request, _):
            if request.action == "DeleteVpc":
                raise Refusal("UnauthorizedOperation", "denied", 403)

        with mock.patch("fault_proxy.in_use.check", deny):
            (self.folder / "one.yaml").unlink()
            self.reaches("stack/one", "failed", "access was denied")
        self.eventually(lambda: not self.made("Vpcs"))

    def test_a_link_whose_target_is_gone_deletes_nothing(self):
        target = self.home / "target.yaml"
        target.write_text(stack("one", {"vpc": VPC}, controller={"allowDestructiveChanges": True}))
        (self.folder / "one.yaml").symlink_to(target)
        self.put("other", stack("other", {}))
        controller = self.follow("--delete-after=100ms")
        self.reaches("stack/one", "succeeded")
        target.unlink()
        self.let_run(controller)
        self.assertEqual(len(self.made("Vpcs")), 1)
        self.reaches("stack/one", "failed", "one.yaml is a link to")

    def test_a_file_in_doubt_takes_no_entry_away_and_forgets_no_lost_data(self):
        tagged = {"kind": "aws.address", "spec": {"tags": {"a": "1", "b": "2"}}}
        self.put("one", stack("one", {"address": tagged, "disk": DISK}))
        self.follow("--delete-after=1h")
        self.aws("ec2", "delete_volume", VolumeId=self.reaches("stack/one", "succeeded")["resources"]["disk"]["id"])
        self.reaches("stack/one", "pending", "make the lost `disk` again")
        before = self.writes()
        self.put("one", stack("one", {"address": tagged}))
        self.reaches("stack/one", "pending", "forget `disk`")
        self.put("one", stack("one", {"address": tagged | {"spec": {"tags": {"a": "1"}}}, "disk": DISK}))
        self.reaches("stack/one", "pending", "take from the `tags` of `address`")
        self.put("one", stack("one", {"address": tagged, "disk": DISK}))
        self.reaches("stack/one", "pending", "make the lost `disk` again")
        self.assertEqual(self.writes(), before)

    def test_a_spec_that_was_never_applied_still_forbids_a_deletion(self):
        free = {"allowDestructiveChanges": True, "allowDataLoss": True}
        self.put("one", stack("one", {"disk": DISK}, controller=free))
        self.put("other", stack("other", {}))
        self.follow("--delete-after=100ms")
        self.reaches("stack/one", "succeeded")
        for settings, stage, message in [
            ({"controller": free | {"paused": True}}, "pending", "paused"),
            ({"controller": free, "deletionProtection": True, "typo": 1}, "failed", "deletionProtection"),
            ({"typo": 1}, "pending", "waits for approval to delete `disk`"),
        ]:
            generation = self.statuses()["stack/one"]["observedGeneration"]
            self.put("one", stack("one", {"disk": DISK}, **settings))
            self.reaches("stack/one", "failed" if "typo" in settings else "pending", generation=generation + 1)
            (self.folder / "one.yaml").unlink()
            self.reaches("stack/one", stage, message, generation + 2)
            self.assertEqual(len(self.made("Volumes")), 1)

    def test_no_group_is_pruned_while_a_file_cannot_be_read(self):
        cluster, control, nodes, _ = yaml.safe_load_all((REPOSITORY / "examples/cluster.yaml").read_text())
        cluster["spec"]["prov"] = {"controller": {"allowDestructiveChanges": True}}
        self.put("cluster", yaml.safe_dump_all([cluster, control]))
        self.put("nodes", yaml.safe_dump(nodes))
        name, controller = cluster["metadata"]["name"], self.follow()
        self.reaches(name, "succeeded")
        controller.end(signal.SIGTERM)
        self.put("nodes", "oops: [")
        self.let_run(self.follow("--delete-after=100ms"), 2)
        self.assertNotIn("autoscaling:DeleteAutoScalingGroup", self.writes())
        (self.folder / "nodes.yaml").unlink()
        self.eventually(lambda: "autoscaling:DeleteAutoScalingGroup" in self.writes())

    def test_lifecycles_hold_and_a_user_waits_for_its_stack(self):
        table = {"kind": "aws.route_table", "spec": {"vpc": "${parameters.vpc}"}}
        self.put("user", stack("user", {"table": table}, fromStacks={"parameters.vpc": "one.vpc"}))
        self.follow("--resync=1h")
        self.reaches("stack/user", "pending", "waits for the stack")
        outputs = {"vpc": "${task.vpc.id}"}
        self.put("one", stack("one", {"vpc": VPC, "subnet": subnet()}, outputs=outputs))
        self.reaches("stack/user", "succeeded")
        self.aws("ec2", "delete_subnet", SubnetId=self.made("Subnets")[0]["SubnetId"])
        self.put(
            "one", stack("one", {"vpc": VPC, "subnet": subnet() | {"lifecycle": "ExistsAndValidates"}}, outputs=outputs)
        )
        self.assertEqual(self.reaches("stack/one", "failed")["resources"]["subnet"]["state"], "lost")
        self.assertEqual(self.made("Subnets"), [])

    def test_a_stored_cluster_is_kept_as_applied_and_the_lock_is_shared(self):
        manifest = REPOSITORY / "examples/cluster.yaml"
        name = next(yaml.safe_load_all(manifest.read_text()))["metadata"]["name"]
        self.prov("update", "cluster", f"-f={manifest}", "--yes")
        self.prov("edit", "ig", "nodes", f"--name={name}", "--set=spec.maxSize=9")
        controller = self.controller()
        self.reaches(name, "succeeded")
        group = {"AutoScalingGroupName": f"nodes.{name}"}

        def size():
            groups = self.aws("autoscaling", "describe_auto_scaling_groups", AutoScalingGroupNames=[*group.values()])
            return groups["AutoScalingGroups"][0]["MaxSize"]

        refusals = []

        def contend(request, forward):
            if request.is_write and not refusals:
                refusals.append(self.prov("update", "cluster", name, "--yes", exits=4))
            return forward()

        self.intercept(contend)
        self.aws("autoscaling", "update_auto_scaling_group", **group, MaxSize=7)
        self.eventually(lambda: size() == 4)
        self.assertIn("controller", refusals[0])
        self.assertIn("maxSize: 9", self.prov("get", "ig", "nodes", f"--name={name}", "-o=yaml"))
        self.prov("update", "cluster", name, "--yes", "--lock-timeout=1m")
        self.let_run(controller)
        self.assertEqual(size(), 9)
        self.prov("delete", "cluster", name, "--yes", "--lock-timeout=1m")
        self.eventually(lambda: not self.statuses())
        time.sleep(1)
        self.assertEqual(self.made("Vpcs"), [])
