"""EBS volumes, as loop devices over sparse files."""

import errno
import fcntl
import hashlib
import os
import struct
import time
from pathlib import Path

# From linux/loop.h.
LOOP_CTL_GET_FREE = 0x4C82
LOOP_CONFIGURE = 0x4C0A
LOOP_SET_CAPACITY = 0x4C07
LO_FLAGS_AUTOCLEAR = 4
LOOP_CONFIG = struct.Struct("I56xI240x")
# From linux/fs.h.
BLKROSET = 0x125D
BLOCK_BYTES = 1 << 20
UNMOUNT_SECONDS = 60


def make_writable(device: int) -> None:
    """What `blockdev --setro` sets on a loop device outlives the file behind it."""
    fcntl.ioctl(device, BLKROSET, struct.pack("i", 0))


def open_loop(file: Path, gibibytes: int) -> int:
    """Opens a loop device that the kernel frees with its last user, so that even a killed test leaves none."""
    with file.open("a+b") as created:
        created.truncate(gibibytes << 30)
    with file.open("r+b") as backing, open("/dev/loop-control", "rb") as control:
        while True:
            device = os.open(f"/dev/loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}", os.O_RDWR)
            try:
                fcntl.ioctl(device, LOOP_CONFIGURE, LOOP_CONFIG.pack(backing.fileno(), LO_FLAGS_AUTOCLEAR))
                make_writable(device)
                return device
            except OSError as error:
                os.close(device)
                # Busy means that another process took this one first.
                if error.errno != errno.EBUSY:
                    raise


def is_mounted(device: int) -> bool:
    try:
        os.close(os.open(f"/proc/self/fd/{device}", os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return True
    return False


def close_loop(device: int) -> None:
    """A dead machine's file systems may be unmounted a moment later. Until then, nobody has the device exclusively."""
    deadline = time.monotonic() + UNMOUNT_SECONDS
    while is_mounted(device):
        if time.monotonic() > deadline:
            raise RuntimeError("a volume is still mounted")
        time.sleep(0.05)
    os.fsync(device)
    make_writable(device)
    os.close(device)


def grow(device: int, file: Path, gibibytes: int) -> None:
    os.truncate(file, gibibytes << 30)
    fcntl.ioctl(device, LOOP_SET_CAPACITY)


def digest(file: Path) -> str:
    """Of every byte, without reading the holes."""
    total, offset = hashlib.sha256(), 0
    with file.open("rb", buffering=0) as volume:
        while True:
            try:
                offset = volume.seek(offset, os.SEEK_DATA) // BLOCK_BYTES * BLOCK_BYTES
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return total.hexdigest()
            block = os.pread(volume.fileno(), BLOCK_BYTES, offset)
            # Zeros may be a hole at one time and data at another.
            if block.count(0) != len(block):
                total.update(offset.to_bytes(8) + block)
            offset += BLOCK_BYTES
