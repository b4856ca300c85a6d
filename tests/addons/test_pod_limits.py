"""The agent's limit of pods where they have the VPC's addresses. EC2's answers are stood in for."""

import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

MODELS = Path(__file__).resolve().parents[2] / "models"
sys.path += [str(MODELS / "common/files/agent"), str(MODELS / "aws/files/agent")]

import api
import pod_network

import cloud


def description(interfaces, addresses, hypervisor="nitro", cards=1):
    card = "<item><networkCardIndex>{}</networkCardIndex><maximumNetworkInterfaces>{}</maximumNetworkInterfaces></item>"
    return f"""<DescribeInstanceTypesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">
        <instanceTypeSet><item><hypervisor>{hypervisor}</hypervisor><networkInfo>
            <maximumNetworkInterfaces>{interfaces * cards}</maximumNetworkInterfaces>
            <ipv4AddressesPerInterface>{addresses}</ipv4AddressesPerInterface>
            <networkCards>{"".join(card.format(index, interfaces) for index in range(cards))}</networkCards>
        </networkInfo></item></instanceTypeSet></DescribeInstanceTypesResponse>""".encode()


class PodLimits(unittest.TestCase):
    def limit(self, answer, role="Node", kubelet="{}", karpenter=False, **addressing):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "kubelet.yaml").write_text(kubelet)
        addressing = {"prefixes": False, "skipsFirstInterface": False} | addressing
        aws = {"region": "us-east-1", "objectHeaders": {}}
        settings = {"role": role, "aws": aws, "podNetwork": {"vpcAddresses": addressing}}
        settings["podNetwork"]["isCountedByKarpenter"] = karpenter
        with (
            mock.patch.object(pod_network, "SETTINGS", folder),
            mock.patch.object(cloud, "metadata", return_value="m5.large"),
            mock.patch.object(api.Api, "call", return_value=answer),
        ):
            return pod_network.kubelet_settings(settings, cloud.Cloud(settings)).get("maxPods")

    def test_a_worker_gets_the_figures_that_aws_publishes(self):
        t3_medium, m5_large = description(3, 6), description(3, 10)
        self.assertEqual(self.limit(t3_medium), 17)
        self.assertEqual(self.limit(m5_large), 29)
        self.assertEqual(self.limit(m5_large, skipsFirstInterface=True), 20)

    def test_prefixes_count_only_on_nitro_and_up_to_the_kubelets_default(self):
        self.assertEqual(self.limit(description(2, 2), prefixes=True), 34)
        self.assertEqual(self.limit(description(3, 10), prefixes=True), 110)
        self.assertEqual(self.limit(description(2, 10, hypervisor="xen"), prefixes=True), 20)

    def test_karpenters_nodes_hold_as_many_pods_as_it_expects(self):
        m5_4xlarge = description(8, 30)
        self.assertEqual(self.limit(m5_4xlarge), 110)
        self.assertEqual(self.limit(m5_4xlarge, karpenter=True), 234)
        self.assertEqual(self.limit(m5_4xlarge, karpenter=True, prefixes=True), 110)

    def test_only_the_first_network_card_counts(self):
        self.assertEqual(self.limit(description(2, 50, cards=32)), 100)

    def test_the_control_plane_loses_an_interface_and_has_room_for_its_own_pods(self):
        self.assertEqual(self.limit(description(3, 4), role="ControlPlane"), 2 * 3 + 12)

    def test_the_manifests_own_limit_needs_no_answer_from_ec2(self):
        self.assertIsNone(self.limit(b"not XML", kubelet="maxPods: 40"))
