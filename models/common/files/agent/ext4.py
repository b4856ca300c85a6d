"""Reads files off an ext4 device without mounting it, so that nothing can write to it."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from machine import Problem
from report import SAYING

CHUNK_BYTES = 4 << 20


def describe(device: Path) -> str:
    """The status is not checked: before the journal is replayed, a bitmap may not fit its checksum."""
    done = subprocess.run(
        ["dumpe2fs", device], capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}, check=False
    )
    if "\nGroup 0:" not in done.stdout:
        raise Problem("it holds no ext4 file system")
    return done.stdout


def field(description: str, name: str) -> str:
    return description.partition(f"\n{name}:")[2].partition("\n")[0].strip()


def used_bytes(description: str) -> list[range]:
    """The parts of the device that its bitmaps do not call free."""
    size, count = int(field(description, "Block size")), int(field(description, "Block count"))
    used, start = [], 0
    for line in re.findall(r"^  Free blocks: (.*)$", description, re.MULTILINE):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", line):
            used.append(range(start * size, int(first) * size))
            start = int(last or first) + 1
    return [part for part in [*used, range(start * size, count * size)] if part]


def replay(device: Path, image: Path, parts: list[range]) -> None:
    """Copies these parts into a sparse image, and replays the journal there."""
    with device.open("rb") as source, image.open("wb") as target:
        target.truncate(source.seek(0, os.SEEK_END))
        for part in parts:
            source.seek(part.start)
            target.seek(part.start)
            for offset in part[::CHUNK_BYTES]:
                target.write(source.read(min(CHUNK_BYTES, part.stop - offset)))
    done = subprocess.run(["e2fsck", "-p", "-E", "journal_only", image], capture_output=True, text=True, check=False)
    # 1 means that something was repaired.
    if done.returncode > 1:
        raise Problem(f"its journal cannot be replayed{SAYING}{done.stdout}{done.stderr}")


def settled(device: Path, image: Path) -> Path:
    """The device itself if it was unmounted cleanly, and otherwise `image`, made as a mount would have left it.

    After a crash, the journal alone may know of a file that was synced. The bitmaps then call its blocks free, so a
    first replay only tells which blocks the second needs. Copying the whole device would take minutes.
    """
    description = describe(device)
    if "needs_recovery" not in field(description, "Filesystem features"):
        return device
    before = used_bytes(description)
    replay(device, image, before)
    after = used_bytes(describe(image))
    replay(device, image, merged(before + after))
    return image


def merged(parts: list[range]) -> list[range]:
    result: list[range] = []
    for part in sorted(parts, key=lambda each: each.start):
        if result and part.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, part.stop))
        else:
            result.append(part)
    return result


def extract(device: Path, path: str, folder: Path) -> None:
    """Copies a file or a tree into the folder."""
    done = subprocess.run(
        ["debugfs", "-R", f'rdump "{path}" "{folder}"', device], capture_output=True, text=True, check=False
    )
    # debugfs exits with 0 whatever happens. Its first line is its version, and any other is an error.
    if errors := done.stderr.strip().splitlines()[1:]:
        raise Problem(f"{path} cannot be read from it: {' '.join(errors[0].split())}")
    if done.returncode != 0:
        raise Problem(f"debugfs ended with {done.returncode} while it read {path}")
