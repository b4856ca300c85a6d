"""A watched folder whose manifests have bases, in it and outside it."""

from yard import VPC, YardTest, stack, subnet


class Bases(YardTest):
    def ranges(self) -> list[str]:
        return sorted(one["CidrBlock"] for one in self.made("Subnets"))

    def test_a_base_is_followed_and_never_built(self) -> None:
        outside = self.home / "shared/base.yaml"
        outside.parent.mkdir()
        outside.write_text(stack("outer", {"vpc": VPC}))
        self.put("common", stack("common", {"a": subnet()}, base="../shared"))
        self.put("one", stack("one", {}, base="common.yaml"))
        # With no polling to fall back on, only a watch of the base's folder sees its changes.
        self.controller(f"--folder={self.folder}", "--poll=1h", "--resync=1h")
        self.reaches("stack/one", "succeeded")
        self.assertEqual(self.ranges(), ["10.0.1.0/24"])

        outside.write_text(stack("outer", {"vpc": VPC, "b": subnet("10.0.2.0/24")}))
        self.eventually(lambda: len(self.ranges()) == 2)
        outside.unlink()
        self.reaches("stack/one", "failed", "the base cannot be used")

        outside.write_text(stack("outer", {"vpc": VPC, "b": subnet("10.0.2.0/24")}))
        self.put("one", "")
        self.reaches("stack/one", "failed", "holds no manifest")
        self.put("one", stack("one", {}, base="common.yaml"))
        self.reaches("stack/one", "succeeded")
        self.assertEqual(list(self.statuses()), ["stack/one"])
        self.assertEqual((len(self.made("Vpcs")), self.ranges()), (1, ["10.0.1.0/24", "10.0.2.0/24"]))
