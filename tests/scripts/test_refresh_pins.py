"""scripts/refresh_pins.py, run on a copy of the repository's files against a mirror on loopback."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).resolve().parents[2]
CHECKSUMS = "models/common/checksums.yaml"
PROGRAMS = "models/common/programs.yaml"
SCAFFOLD = "src/spec/scaffold.rs"
BASICS = "src/spec/resolve/basics.rs"
FILES = (CHECKSUMS, PROGRAMS, SCAFFOLD, BASICS)
CHANNEL = "kubernetes/kops/master/channels/stable"
DOWNLOADS = {
    "kubernetes": [f"release/vVERSION/bin/linux/ARCH/{name}" for name in ("kubeadm", "kubectl", "kubelet")],
    "containerd": ["containerd/containerd/releases/download/vVERSION/containerd-VERSION-linux-ARCH.tar.gz"],
    "runc": ["opencontainers/runc/releases/download/vVERSION/runc.ARCH"],
}


def paths(program, version):
    templates = [template.replace("VERSION", version) for template in DOWNLOADS[program]]
    return [template.replace("ARCH", arch) for arch in ("amd64", "arm64") for template in templates]


def made_up_checksum(path):
    return hashlib.sha256(path.encode()).hexdigest()


def rows(program, version):
    return "".join(f'    {path}: "{made_up_checksum(path)}"\n' for path in paths(program, version))


def later_patch(version, steps=1):
    minor, _, patch = version.rpartition(".")
    return f"{minor}.{int(patch) + steps}"


class Mirror(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        # Each path has a text, or an HTTP status to fail with.
        self.answers = {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.answers.get(self.path.removeprefix("/"), 404)
        if isinstance(answer, int):
            self.send_error(answer)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


class RefreshTest(unittest.TestCase):
    """Each test starts with a mirror that publishes exactly what the repository pins."""

    def setUp(self):
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        for name in FILES:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, self.root / name)
        self.before = self.read_files()

        self.mirror = Mirror()
        self.answers = self.mirror.answers
        threading.Thread(target=self.mirror.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(self.mirror.server_close)
        self.addCleanup(self.mirror.shutdown)

        self.pinned = dict(re.findall(r'(\S+): "([0-9a-f]{64})"', self.before[CHECKSUMS]))
        for path, checksum in self.pinned.items():
            self.publish_file(path, checksum)
        first, last = re.search(r"MINOR_VERSIONS.* = (\d+)\.\.=(\d+)", self.before[BASICS]).groups()
        self.minors = range(int(first), int(last) + 1)
        self.newest = {}
        for minor in self.minors:
            self.newest[minor] = re.findall(rf"release/v(1\.{minor}\.\d+)/", self.before[CHECKSUMS])[-1]
            self.answers[f"release/stable-1.{minor}.txt"] = f"v{self.newest[minor]}"
        self.default = re.search(r'DEFAULT_VERSION: &str = "(.*)"', self.before[SCAFFOLD])[1]
        self.recommend(self.default, "1.11.10")
        self.runtimes = dict(re.findall(r"^  newest_(containerd|runc): (\S+)", self.before[PROGRAMS], re.MULTILINE))

    def read_files(self):
        return {name: (self.root / name).read_text() for name in FILES}

    def publish_file(self, path, checksum):
        """Serves a checksum in the form that its publisher uses."""
        folder, _, name = path.rpartition("/")
        if path.startswith("release/"):
            self.answers[f"{path}.sha256"] = checksum
        elif path.startswith("containerd/"):
            self.answers[f"{path}.sha256sum"] = f"{checksum}  {name}\n"
        elif path.startswith("opencontainers/"):
            start = f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{'0' * 64}  runc.amd64.asc\n"
            listing = f"{folder}/runc.sha256sum"
            self.answers[listing] = self.answers.get(listing, start) + f"{checksum}  {name}\n"

    def publish(self, program, version):
        for path in paths(program, version):
            self.publish_file(path, made_up_checksum(path))
        if program == "kubernetes":
            self.answers[f"release/stable-{version.rpartition('.')[0]}.txt"] = f"v{version}\n"

    def publish_patch(self, minor, steps=1):
        version = later_patch(self.newest[minor], steps)
        self.publish("kubernetes", version)
        return version

    def recommend(self, *versions):
        entries = [{"range": f">={version}", "recommendedVersion": version} for version in versions]
        self.answers[CHANNEL] = yaml.safe_dump({"spec": {"kubernetesVersions": entries}})

    def refresh(self, *flags, status=0):
        url = f"http://127.0.0.1:{self.mirror.server_port}/"
        command = [sys.executable, REPOSITORY / "scripts/refresh_pins.py", "--mirror", url, "--root", self.root, *flags]
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
        output = result.stdout + result.stderr
        self.assertEqual(result.returncode, status, output)
        self.assertNotIn("Traceback", output)
        return output

    def assert_refused(self, words):
        files = self.read_files()
        self.assertIn(words, self.refresh(status=2))
        self.assertEqual(self.read_files(), files)

    def with_rows_after(self, table, program, version, added):
        last = paths(program, version)[-1]
        row = f'    {last}: "{self.pinned[last]}"\n'
        return table.replace(row, row + added)

    def test_current_pins_are_left_alone(self):
        self.assertEqual(self.refresh("--check"), "The pins are up to date.\n")
        self.assertEqual(self.read_files(), self.before)

    def test_new_patches_go_in_order_and_the_default_follows_the_channel(self):
        first, last = self.minors[0], self.minors[-1]
        old_minor = self.publish_patch(first)
        recommended = self.publish_patch(last)
        not_yet_recommended = self.publish_patch(last, 2)
        self.recommend(old_minor, recommended)

        self.assertIn(f"from {self.default} to {recommended}", self.refresh())
        table = self.before[CHECKSUMS]
        table = self.with_rows_after(table, "kubernetes", self.newest[first], rows("kubernetes", old_minor))
        added = rows("kubernetes", recommended) + rows("kubernetes", not_yet_recommended)
        table = self.with_rows_after(table, "kubernetes", self.newest[last], added)
        scaffold = self.before[SCAFFOLD].replace(f'&str = "{self.default}"', f'&str = "{recommended}"')
        self.assertEqual(self.read_files(), self.before | {CHECKSUMS: table, SCAFFOLD: scaffold})
        self.assertEqual(self.refresh(), "The pins are up to date.\n")

    def test_missing_rows_return_to_their_places(self):
        first = self.minors[0]
        removed = rf"    release/v(1\.{first}\.(0|2|10)/|1\.{first}\.1/bin/linux/arm64/kubectl).*\n"
        table, count = re.subn(removed, "", self.before[CHECKSUMS])
        self.assertGreaterEqual(count, 13)
        (self.root / CHECKSUMS).write_text(table)
        self.refresh()
        self.assertEqual(self.read_files(), self.before)

    def test_containerd_and_runc_move_past_an_abandoned_tag_and_keep_their_old_rows(self):
        table, programs = self.before[CHECKSUMS], self.before[PROGRAMS]
        for program in ("containerd", "runc"):
            old = self.runtimes[program]
            new = later_patch(old, 3)
            self.publish(program, later_patch(old))
            self.publish(program, new)
            table = self.with_rows_after(table, program, old, rows(program, new))
            programs = programs.replace(f"newest_{program}: {old}", f"newest_{program}: {new}")
        self.refresh()
        self.assertEqual(self.read_files(), self.before | {CHECKSUMS: table, PROGRAMS: programs})

    def test_newer_minor_versions_are_only_reported(self):
        kubernetes = f"1.{self.minors[-1] + 1}"
        self.publish("kubernetes", f"{kubernetes}.0")
        self.recommend(f"{kubernetes}.0", self.default)
        major, minor, _ = map(int, self.runtimes["containerd"].split("."))
        self.publish("containerd", f"{major}.{minor + 1}.0")
        output = self.refresh()
        self.assertIn(f"Kubernetes {kubernetes} is out and needs a person", output)
        self.assertIn(f"containerd {major}.{minor + 1} is out and needs a person", output)
        self.assertEqual(self.read_files(), self.before)

    def test_a_patch_that_was_never_released_is_reported_and_left_out(self):
        released = self.publish_patch(self.minors[0], 2)
        skipped = later_patch(released, -1)
        self.assertIn(f"Kubernetes {skipped} is not published", self.refresh())
        table = self.read_files()[CHECKSUMS]
        self.assertIn(rows("kubernetes", released), table)
        self.assertNotIn(f"release/v{skipped}/", table)

    def test_check_reports_and_writes_nothing(self):
        version = self.publish_patch(self.minors[0])
        self.assertIn(f"add Kubernetes {version}", self.refresh("--check", status=1))
        self.assertEqual(self.read_files(), self.before)

    def test_a_published_checksum_that_differs_is_an_error(self):
        self.publish_patch(self.minors[0])
        path = paths("containerd", self.runtimes["containerd"])[0]
        self.publish_file(path, "f" * 64)
        self.assert_refused(f"pins {path} to {self.pinned[path]}, but the published checksum is {'f' * 64}")

    def test_one_bad_answer_stops_every_write(self):
        version = self.publish_patch(self.minors[0])
        checksum = paths("kubernetes", version)[-1] + ".sha256"
        stable = f"release/stable-1.{self.minors[0]}.txt"
        next_runc = f"opencontainers/runc/releases/download/v{later_patch(self.runtimes['runc'])}/runc.sha256sum"
        cases = [
            (checksum, 404, f"{checksum}: HTTP Error 404"),
            (checksum, "<html>Sign in</html>", "holds no SHA-256 for kubelet"),
            (stable, "<html>", "expected a version"),
            (stable, "v1.2.3", "which is not a release of"),
            (next_runc, 503, f"{next_runc}: HTTP Error 503"),
            (next_runc, f"{'a' * 64}  runc.amd64\n", "holds no SHA-256 for runc.arm64"),
            (CHANNEL, "<html>", "is not a kops channel"),
            (CHANNEL, "spec: {kubernetesVersions: []}", "recommends no version"),
        ]
        for path, answer, words in cases:
            with self.subTest(path=path, answer=answer):
                self.mirror.answers = self.answers | {path: answer}
                self.assert_refused(words)

    def test_a_recommended_version_must_be_published(self):
        self.recommend(later_patch(self.newest[self.minors[-1]]))
        self.assert_refused("HTTP Error 404")

    def test_a_setting_that_has_moved_is_an_error(self):
        (self.root / SCAFFOLD).write_text("")
        self.assert_refused(f"{SCAFFOLD}: expected one line that sets DEFAULT_VERSION, found 0")
