"""The layers of the container images, built from the parts. They are not compressed, to spare the processor."""

import io
import re
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .parts import CONDA, KUBERNETES, ROOT, RUNTIME, cached

# This CoreDNS is older than the `disable` option of `cache`, which kubeadm's Corefile has. kubeadm passes
# `-conf FILE`, and makes the root read-only.
START_COREDNS = b"""#!/bin/sh
grep -v '^ *disable ' "$2" >/dev/shm/Corefile
exec coredns -conf /dev/shm/Corefile
"""


class Image(NamedTuple):
    layers: list[Path]
    entrypoint: list[str] | None = None


def layer(name: str, fill: Callable[[tarfile.TarFile], None]) -> Path:
    def build(path: Path) -> None:
        with tarfile.open(path, "w", dereference=True) as tar:
            fill(tar)

    return cached(f"{name}.tar", build)


def link(tar: tarfile.TarFile, name: str, target: str) -> None:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname = tarfile.SYMTYPE, target
    tar.addfile(entry)


def programs(folder: Path, *names: str) -> Path:
    def fill(tar: tarfile.TarFile) -> None:
        for name in names:
            tar.add(folder / name, f"usr/local/bin/{name}")

    return layer(f"{folder.parent.name}-{names[0]}", fill)


def busybox(tar: tarfile.TarFile) -> None:
    program = RUNTIME / "usr/bin/busybox"
    tar.add(program, "bin/busybox")
    for applet in subprocess.check_output([program, "--list"], text=True).split():
        if applet != "busybox":
            link(tar, f"bin/{applet}", "busybox")


def start_coredns(tar: tarfile.TarFile) -> None:
    entry = tarfile.TarInfo("start-coredns")
    entry.size, entry.mode = len(START_COREDNS), 0o755
    tar.addfile(entry, io.BytesIO(START_COREDNS))


def copy_from_root(tar: tarfile.TarFile, *paths: str) -> None:
    # Links are followed inside the root: an absolute one would lead to the host's file.
    targets = subprocess.check_output(["chroot", ROOT, "realpath", *paths], text=True).split()
    for path, target in zip(paths, targets, strict=True):
        tar.add(ROOT / target[1:], path[1:])


def loader(tar: tarfile.TarFile) -> None:
    """conda-forge's Kubernetes programs use no library, but do name the loader."""
    copy_from_root(tar, "/lib64/ld-linux-x86-64.so.2")


def libc(tar: tarfile.TarFile) -> None:
    copy_from_root(tar, "/lib64/ld-linux-x86-64.so.2", "/lib/x86_64-linux-gnu/libc.so.6")


def iptables(tar: tarfile.TarFile) -> None:
    """The machine's own iptables, so that kube-proxy and kubelet use the same backend."""
    program = "/usr/sbin/xtables-nft-multi"
    extensions = [f"/{path.relative_to(ROOT)}" for path in ROOT.glob("usr/lib/*/xtables/*.so")]
    needs = subprocess.check_output(["chroot", ROOT, "ldd", program, *extensions], text=True)
    copy_from_root(tar, *sorted({program, "/etc/protocols", *extensions, *re.findall(r"(/\S+) \(0x", needs)}))
    for family in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            link(tar, f"usr/sbin/{family}{suffix}", program)


def images() -> dict[str, Image]:
    """The images of registry.k8s.io, by name and tag."""
    pause = Image([layer("busybox", busybox)], ["/bin/sleep", "inf"])
    # This is Debian's 3.5, under the tags that the two releases of kubeadm name.
    etcd = Image([layer("libc", libc), programs(RUNTIME / "usr/bin", "etcd", "etcdctl", "etcdutl")])
    found = {"etcd:3.5.26-0": etcd, "etcd:3.6.5-0": etcd, "pause:3.10": pause, "pause:3.10.1": pause}
    # This is the tag that kops names.
    found["etcd:v3.6.12"] = etcd
    # These are CoreDNS 1.8.4 and Debian's busybox.
    coredns = [*pause.layers, programs(CONDA / "bin", "coredns"), layer("start-coredns", start_coredns)]
    found |= {f"coredns/coredns:{tag}": Image(coredns, ["/start-coredns"]) for tag in ("v1.12.0", "v1.12.1")}
    found["e2e-test-images/busybox:1.37.0-1"] = Image(pause.layers)
    for version, part in KUBERNETES.items():
        for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
            found[f"{name}:{version}"] = Image([layer("loader", loader), programs(part / "bin", name)])
        found[f"kube-proxy:{version}"] = Image([layer("iptables", iptables), programs(part / "bin", "kube-proxy")])
    return found
