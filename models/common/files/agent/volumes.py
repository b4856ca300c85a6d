"""Mounts the volumes that a control-plane machine takes over from the one before it."""

import os
import subprocess
from pathlib import Path

from machine import Json, Problem, log, run
from provider import Provider


def attach(cloud: Provider, volume: Json) -> str:
    """Returns its device."""
    device = next((name for name in cloud.attach_volume(volume) if os.path.exists(name)), None)
    if not device:
        raise Problem("the kernel does not show it yet")
    return device


def mount(cloud: Provider, etcd: Json) -> None:
    folder = Path(etcd["folder"])
    if os.path.ismount(folder):
        return
    device = attach(cloud, etcd)
    if is_blank(device):
        log.info("formatting %s, which is blank", etcd["volume"])
        run("mkfs.ext4", "-q", device)
    folder.mkdir(parents=True, exist_ok=True)
    run("mount", "-o", "noatime", device, folder)


def is_blank(device: str) -> bool:
    """blkid exits with 2 both for "nothing found" and for "cannot read", so the disk is read first.

    Zeros prove nothing: a new encrypted volume reads as noise.
    """
    with open(device, "rb") as disk:
        if len(disk.read(1 << 20)) < 1 << 20:
            raise Problem(f"{device} cannot be read yet")
    return subprocess.run(["blkid", "--probe", device], capture_output=True, check=False).returncode == 2


class FileSystem:
    def __init__(self, folder: str) -> None:
        self.folder, self.fitted_to = folder, ""

    def grow(self) -> None:
        """The cloud grows only the device. ext4 can follow while it is mounted."""
        device = run("findmnt", "--noheadings", "--output=SOURCE", "--mountpoint", self.folder).strip()
        size = run("blockdev", "--getsize64", device)
        if size != self.fitted_to:
            run("resize2fs", device)
            self.fitted_to = size
