"""The agent's rules that need no machine: which snapshots stay, and which serving certificates are signed."""

import base64
import subprocess
import sys
import time
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "models/common/files/agent"))

import retention
import serving
from retention import DAY, HOUR


def key(seconds):
    return f"state/snapshots/{time.strftime(retention.STAMP, time.gmtime(seconds))}.db"


class Retention(unittest.TestCase):
    def test_snapshots_are_thinned_out_as_they_age(self):
        end, kept = 20_000 * DAY, []
        for now in range(end - 12 * DAY, end + 1, HOUR // 4):
            kept.append(key(now))
            expired = retention.expired(kept, {"thinnedOverDays": 10}, now)
            kept = [name for name in kept if name not in expired]
        daily = range(end - 10 * DAY, end - 7 * DAY, DAY)
        hourly = range(end - 7 * DAY, end - HOUR, HOUR)
        self.assertEqual(kept, [key(taken) for taken in [*daily, *hourly, *range(end - HOUR, end + 1, HOUR // 4)]])

    def test_a_count_keeps_the_newest_and_a_foreign_file_is_not_thinned_out(self):
        self.assertEqual(retention.expired(["a", "b", "c"], {"keep": 2}, 0), ["a"])
        self.assertEqual(retention.expired(["state/snapshots/0-mine.db"], {"thinnedOverDays": 1}, time.time()), [])


class Cloud:
    instance_pattern = "i-[0-9a-f]+"

    def group_of(self, instance):
        return "nodes" if instance in ("i-1", "i-2") else None

    def get(self, _):
        return b'{"nodes": {"role": "Node"}}'

    def addresses_of(self, instance):
        return {f"10.0.0.{instance[2:]}", f"ip-10-0-0-{instance[2:]}.ec2.internal"}


class ServingCertificates(unittest.TestCase):
    def objection(self, names, subject="i-1", sender="i-1"):
        command = ["openssl", "req", "-new", "-newkey", "ed25519", "-nodes", "-keyout", "/dev/null"]
        command += ["-subj", f"/O=system:nodes/CN=system:node:{subject}", "-addext", f"subjectAltName={names}"]
        request = subprocess.run(command, capture_output=True, check=True).stdout
        return serving.objection(Cloud(), {"request": base64.b64encode(request), "username": f"system:node:{sender}"})

    def test_a_node_gets_only_the_names_of_its_own_instance(self):
        self.assertIsNone(self.objection("DNS:i-1,DNS:ip-10-0-0-1.ec2.internal,IP:10.0.0.1"))
        self.assertIsNone(self.objection("critical,IP:10.0.0.1"))
        self.assertEqual(self.objection("DNS:i-1,IP:10.0.0.2"), "i-1 does not have ['10.0.0.2']")
        self.assertEqual(self.objection("DNS:kubernetes.default"), "i-1 does not have ['kubernetes.default']")
        self.assertEqual(self.objection("URI:https://i-1"), "its names cannot be read")
        self.assertEqual(self.objection("IP:10.0.0.2", subject="i-2"), "it is not the node's own")
        self.assertEqual(self.objection("IP:10.0.0.3", "i-3", "i-3"), "i-3 is not an instance of this cluster")
