"""Reading a volume of kops's etcd-manager, with real ext4 images, and what a member does before it has kops's data."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS), str(TESTS.parent / "models/common/files/agent")]

import etcd
import etcd_image
import etcd_manager
import ext4
import kops_etcd
import kops_volume
from machine import Problem, digest

TOKEN = "Zm9v-YmFy_0"
BLOCK = 4096


def state(names=("etcd-a", "etcd-b"), version="3.6.12", **options):
    return etcd_manager.state(TOKEN, version, names, "internal.k.example.com", **options)


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, PATH=f"{os.environ['PATH']}:/usr/sbin:/sbin"))


class State(unittest.TestCase):
    def test_a_member_is_found_and_names_those_that_joined_later(self):
        content = state(["etcd-events-a", "etcd-events-b"], peer_port=2381, client_port=4002)
        found = kops_volume.parse_state(content, kops_volume.member_name("events", "b"))
        host = "etcd-events-b.internal.k.example.com"
        self.assertEqual(found, kops_volume.State(TOKEN, "3.6.12", "etcd-events-b", host, 2381, 4002))
        self.assertEqual(found.host_of("etcd-events-c"), "etcd-events-c.internal.k.example.com")

    def test_what_is_not_a_running_member_is_refused_by_name(self):
        cases = {
            b"": "has stopped its member",
            state(is_quarantined=True): "quarantined",
            state(["etcd-events-a"]): "not the volume of etcd-a, but of one of etcd-events-a",
            state().replace(b"https://etcd-a", b"http://etcd-aa"): "its peer URL is http://",
            state().replace(TOKEN.encode(), b"../../../.."): "damaged",
            b"\xff" * 9: "damaged",
        }
        for content, reason in cases.items():
            with self.assertRaisesRegex(Problem, reason):
                kops_volume.parse_state(content, "etcd-a")

    def test_a_file_that_is_cut_short_is_refused(self):
        for length in range(len(state())):
            with self.assertRaises(Problem):
                kops_volume.parse_state(state()[:length], "etcd-a")


class Copy(InFolder):
    def volume(self, files=None):
        member = f"data/{TOKEN}/member"
        usual = {"state": state(), f"{member}/wal/0.wal": b"log" * 9999, f"{member}/snap/db": b"database"}
        source, device = Path(tempfile.mkdtemp(dir=self.folder)), self.folder / "device"
        for name, content in (usual | (files or {})).items():
            if content is not None:
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                (source / name).write_bytes(content)
        device.unlink(missing_ok=True)
        subprocess.run(
            ["mkfs.ext4", "-q", "-b", str(BLOCK), "-d", source, device, "16M"], check=True, capture_output=True
        )
        return device

    def copy(self, device):
        before = digest(device)
        try:
            kops_volume.copy(device, "etcd-a", "3.6", self.folder / "copy")
        finally:
            self.assertEqual(digest(device), before)
        files = filter(Path.is_file, (self.folder / "copy").rglob("*"))
        return {str(file.relative_to(self.folder / "copy")): file.read_bytes() for file in files}

    def debugfs(self, device, *commands):
        feed = "\n".join(commands)
        return subprocess.run(
            ["debugfs", "-w", "-f", "-", device], input=feed, text=True, capture_output=True, check=True
        )

    def crash_after_writing(self, device, path, content):
        """Leaves a synced file as a crash does: its content in place, and all that tells of it only in the journal."""
        after, file = shutil.copy(device, self.folder / "after"), self.folder / "file"
        file.write_bytes(content)
        self.debugfs(after, f"cd {Path(path).parent}", f"write {file} {Path(path).name}")
        own = [int(word) for word in self.debugfs(after, f"blocks {path}").stdout.splitlines()[-1].split()]
        old, new = (
            [data[start : start + BLOCK] for start in range(0, len(data), BLOCK)]
            for data in (device.read_bytes(), Path(after).read_bytes())
        )
        journaled = [number for number in range(1, len(new)) if old[number] != new[number] and number not in own]
        device.write_bytes(b"".join((new if number in own else old)[number] for number in range(len(new))))
        file.write_bytes(b"".join(new[number] for number in journaled))
        self.debugfs(
            device, "journal_open", f"journal_write -b {','.join(map(str, journaled))} {file}", "journal_close"
        )

    def test_only_the_present_cluster_is_copied_and_over_a_former_try(self):
        (self.folder / "copy.draft/member").mkdir(parents=True)
        (self.folder / "copy.draft/member/half").touch()
        copied = self.copy(self.volume({"data/former/member/snap/db": b"old", f"pki/{TOKEN}/peers/me.key": b"key"}))
        self.assertEqual(copied, {"state": state(), "member/wal/0.wal": b"log" * 9999, "member/snap/db": b"database"})

    def test_a_file_that_only_the_journal_knows_is_copied(self):
        device, content, path = self.volume(), os.urandom(5 * BLOCK), f"/data/{TOKEN}/member/wal/1.wal"
        self.crash_after_writing(device, path, content)
        with self.assertRaisesRegex(Problem, "not found"):
            ext4.extract(device, path, self.folder)
        copied = self.copy(device)
        self.assertEqual(copied.pop("member/wal/1.wal"), content)
        self.assertEqual(sorted(copied), ["member/snap/db", "member/wal/0.wal", "state"])

    def test_a_volume_that_is_not_as_expected_leaves_no_copy(self):
        cases = [
            ({"state": None}, "/state cannot be read"),
            ({"state": state(version="3.5.31")}, "etcd 3.5.31, and kops's spec names 3.6"),
            ({"state": state().replace(TOKEN.encode(), b"another-one")}, "/data/another-one/member cannot be read"),
            ({f"data/{TOKEN}/member/wal/0.wal": None}, "lacks etcd's log"),
        ]
        for files, reason in cases:
            with self.assertRaisesRegex(Problem, reason):
                self.copy(self.volume(files))
        (self.folder / "device").write_bytes(os.urandom(1 << 20))
        with self.assertRaisesRegex(Problem, "no ext4"):
            self.copy(self.folder / "device")
        self.assertFalse((self.folder / "copy").exists())


class Beginning(InFolder):
    def begin(self, keys=(), **more):
        """Starts a blank member whose peers do not answer."""
        settings = {"cluster": "main", "member": "a", "address": "127.0.0.1", "folder": str(self.folder)}
        settings |= {"volume": "vol-own", "clientPort": 2379, "peerPort": 2380, "snapshots": {}} | more
        cloud = mock.Mock(keys=lambda prefix: [key for key in keys if key.startswith(prefix)])
        cloud.attach_volume.side_effect = Problem("i-kops still has it")
        with (
            mock.patch.object(etcd.Cluster, "other_with_quorum", return_value=None),
            mock.patch.object(etcd.member_list, "answers", return_value=False),
            mock.patch.object(etcd.snapshots, "restore") as self.restore,
            mock.patch.object(etcd, "MANIFESTS", self.folder),
            mock.patch.object(kops_etcd.install, "run", return_value=""),
        ):
            return etcd.Member(settings, cloud, "etcd:3.6.5-0").begin({"a": "127.0.0.1"}, "first", {})

    def test_a_member_of_a_cluster_that_was_kopss_never_starts_empty(self):
        self.assertEqual(self.begin()["state"], "new")
        for volume, reason in (("vol-1", "vol-1 is not attached yet: i-kops still has it"), (None, "waits for the")):
            with self.assertRaisesRegex(Problem, reason):
                self.begin(kops={"volume": volume})
            self.assertFalse((self.folder / "member.json").exists())

    def test_it_founds_from_the_snapshot_with_the_revisions_as_they_are(self):
        key = "state/etcd/takeover/snapshots/main.db"
        self.assertEqual(self.begin([key], kops={"volume": None})["state"], "existing")
        _, restored, _, _, flags = self.restore.call_args.args
        self.assertEqual((restored, [flag for flag in flags if "revision" in flag]), (key, []))

    def test_once_etcd_has_formed_kopss_data_is_not_used_again(self):
        keys = ["state/etcd/takeover/snapshots/main.db", "state/etcd/formed/main/first"]
        with self.assertRaisesRegex(Problem, "etcd has formed"):
            self.begin(keys, kops={"volume": "vol-1"})
        self.restore.assert_not_called()

    def test_no_member_sets_the_data_of_etcd_manager_aside(self):
        (self.folder / f"data/{TOKEN}/member").mkdir(parents=True)
        with self.assertRaisesRegex(Problem, "vol-own holds the data of kops's etcd-manager"):
            self.begin()
        self.assertEqual([path.name for path in self.folder.iterdir()], ["data"])


class Settling(InFolder):
    def settle(self, members, keys):
        """With copies that have a quorum, these members and these keys."""
        settings = {"cluster": "main", "member": "a", "folder": str(self.folder), "kops": {"volume": "vol-1"}}
        self.cloud, copies = mock.Mock(keys=lambda _: []), mock.Mock()
        copies.view().peers = [mock.Mock(address=f"etcd-{name}.internal.k.example.com") for name in members]
        copies.client().call.return_value = {"kvs": keys} if keys else {}
        takeover = kops_etcd.Takeover(settings, self.cloud)
        takeover.copy.mkdir(exist_ok=True)
        (takeover.copy / "state").write_bytes(state())
        with mock.patch.multiple(kops_etcd, Cluster=lambda *_: copies, install=mock.Mock(), snapshots=mock.Mock()):
            takeover.settle(dict.fromkeys("abc", "127.0.0.1"))

    def test_no_snapshot_is_stored_of_a_smaller_cluster_or_of_one_without_kubernetes(self):
        for members, keys, reason in (("a", [{}], "lacks etcd-b.*etcd-c"), ("abc", [], "holds no Kubernetes")):
            with self.assertRaisesRegex(Problem, reason):
                self.settle(members, keys)
            self.cloud.create.assert_not_called()
        self.settle("abc", [{}])
        self.cloud.create.assert_called_once()


class Image(unittest.TestCase):
    def test_the_newer_etcd_runs(self):
        own = "registry.k8s.io/etcd:3.6.5-0"
        with mock.patch.object(etcd_image, "choose", return_value=own):
            self.assertEqual(etcd_image.for_member({}), own)
            for tag, is_newer in {"v3.6.12": True, "v3.6.5": False, "v3.5.31": False, "v3.7.0": True}.items():
                image = f"mirror.example.com:5000/etcd:{tag}"
                self.assertEqual(etcd_image.for_member({"kops": {"image": image}}), image if is_newer else own)
