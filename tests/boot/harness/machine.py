"""One running instance."""

import dataclasses
import os
import shutil
import signal
import stat
import subprocess
from collections.abc import Callable
from ipaddress import IPv4Interface
from pathlib import Path

from . import network, volumes
from .disk import PATH
from .parts import ROOT

HERE = Path(__file__).resolve().parent


@dataclasses.dataclass
class Interface:
    mac: str
    address: str


class Machine:
    def __init__(
        self,
        name: str,
        address: str,
        zone: str,
        folder: Path,
        environment: dict[str, str],
        terminate: Callable[[str], None],
    ) -> None:
        self.id, self.address, self.zone = name, address, zone
        self.addresses = {self.address}
        self.loops: dict[str, int] = {}
        self._ports: dict[str, str] = {}
        self._interfaces: list[Interface] = []
        self._disk_names: dict[str, str] = {}
        self._folder = folder
        self._environment = {"PATH": PATH, "HOME": "/root", **environment}
        self._terminate = terminate
        self._power_on()

    def _power_on(self) -> None:
        folder = self._folder
        # Kept apart, because unshare complains whenever its child is killed.
        errors = folder / "errors"
        with errors.open("w") as file:
            self._process = subprocess.Popen(
                [HERE / "power-on", ROOT, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                env={"PATH": PATH},
            )
        assert self._process.stdout
        with self._process.stdout as output:
            line = output.readline()
        if not line:
            raise RuntimeError(
                f"power-on failed for {self.id} with status {self._process.wait()}: {errors.read_text()}"
            )
        self._pid = int(line)

    def start(self, interface: Interface, gateway: IPv4Interface) -> None:
        self._gateway = gateway
        self.plug_interface(interface)
        network.ip(
            "link set lo up",
            "link set eth0 up",
            f"address add {self.address}/{gateway.network.prefixlen} dev eth0",
            f"route add default via {gateway.ip}",
            pid=self._pid,
        )
        assert self._process.stdin
        with self._process.stdin as switch:
            switch.write(b"\n")

    def plug_interface(self, interface: Interface) -> None:
        if interface.address not in self._ports:
            self._ports[interface.address] = network.plug(self._pid, f"eth{len(self._ports)}", interface.mac)
            self.addresses.add(interface.address)
            self._interfaces.append(interface)

    def plug_volume(self, volume_id: str, file: Path, gibibytes: int, by_id: str = "") -> None:
        """`by_id` is the name that udev would give it; by default, that of an EBS volume."""
        by_id = by_id or f"nvme-Amazon_Elastic_Block_Store_{volume_id.replace('-', '')}"
        if volume_id not in self.loops:
            self.loops[volume_id], self._disk_names[volume_id] = volumes.open_loop(file, gibibytes), by_id
            self._show_volume(volume_id)

    def _show_volume(self, volume_id: str) -> None:
        devices, name = Path(f"/proc/{self._pid}/root/dev"), f"nvme{list(self._disk_names).index(volume_id) + 1}n1"
        os.mknod(devices / name, stat.S_IFBLK | 0o660, os.fstat(self.loops[volume_id]).st_rdev)
        (devices / "disk/by-id" / self._disk_names[volume_id]).symlink_to(f"../../{name}")

    def unplug_volume(self, volume_id: str) -> None:
        if volume_id in self.loops:
            link = Path(f"/proc/{self._pid}/root/dev/disk/by-id", self._disk_names[volume_id])
            (link.parent / link.readlink()).unlink()
            link.unlink()
            volumes.close_loop(self.loops.pop(volume_id))

    def has_power(self) -> bool:
        return bool(self.addresses)

    def run(self, shell_text: str, check: bool = True, timeout: float = 60) -> str:
        """Runs bash as root and returns its output. With check=False, its error output is included."""
        if self._process.poll() is not None:
            raise RuntimeError(f"{self.id} is not running")
        # The limit is kept inside, where it ends the command's children too.
        limit = ["timeout", "--kill-after=2", str(timeout)]
        result = subprocess.run(
            ["nsenter", f"--target={self._pid}", "--all", *limit, "bash", "-c", shell_text],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if check else subprocess.STDOUT,
            env=self._environment,
            text=True,
            errors="replace",
            timeout=timeout + 10,
            check=False,
        )
        if check and result.returncode:
            outcome = "timed out" if result.returncode == 124 else f"exited with {result.returncode}"
            raise RuntimeError(f"on {self.id}, {shell_text!r} {outcome}:\n{result.stdout}{result.stderr}")
        return result.stdout

    def logs(self) -> str:
        return self.run("journalctl --no-pager -n 200; tail -v -n 100 /var/log/cloud-init-output.log", check=False)

    def destroy(self) -> None:
        """Loses the machine without warning. Its volumes and second interface stay, and its group replaces it."""
        self.power_off()
        self._terminate(self.id)

    def reboot(self) -> None:
        """Cuts the power and turns it on again. The disk, the volumes and the interfaces stay."""
        self._halt()
        # An overlay that was mounted as `volatile` refuses its old work folder.
        shutil.rmtree(self._folder / "work")
        interfaces, self._interfaces = self._interfaces, []
        self._power_on()
        for volume_id in self.loops:
            self._show_volume(volume_id)
        self.start(interfaces[0], self._gateway)
        for interface in interfaces[1:]:
            self.plug_interface(interface)

    def _halt(self) -> None:
        # The kernel would remove these only some time later, when a replacement may already have their addresses.
        if self._process.poll() is None:
            network.ip(*(f"link delete {port}" for port in self._ports.values()))
            os.kill(self._pid, signal.SIGKILL)
            self._process.wait()
        self._ports.clear()
        self.addresses.clear()
        if self._folder.exists():
            remove = ['source "$0" && remove_cgroups "$1"', str(HERE / "cgroups.sh"), self._folder.name]
            subprocess.run(["bash", "-c", *remove], check=True)

    def power_off(self) -> None:
        self._halt()
        while self.loops:
            volumes.close_loop(self.loops.popitem()[1])
        if self._folder.exists():
            shutil.rmtree(self._folder)
