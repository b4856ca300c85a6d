"""Stands in for a network load balancer: it passes TCP to whichever target of its listener takes the connection."""

import select
import socket
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from botocore.exceptions import ClientError

from . import network
from .machine import Machine
from .site import Site

ADDRESS = "192.0.2.2"
PORT = 443


class Balancer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, site: Site, arn: str) -> None:
        super().__init__((ADDRESS, PORT), Connection)
        self.site, self.arn = site, arn
        # A target that has been deregistered stays until it loses its power, as one that is draining.
        self.targets: dict[str, Machine] = {}
        self.is_over = threading.Event()

    def follow_targets(self) -> None:
        """moto leaves a group's replacements out of its target groups, so the groups are asked."""
        while not self.is_over.wait(2):
            with suppress(ClientError):
                listeners = self.site.aws("elbv2").describe_listeners(LoadBalancerArn=self.arn)["Listeners"]
                arns = {each["DefaultActions"][0]["TargetGroupArn"] for each in listeners if each["Port"] == PORT}
                groups = self.site.aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
                for group in (each for each in groups if arns.intersection(each["TargetGroupARNs"])):
                    for instance in group["Instances"]:
                        if machine := self.site.machines.get(instance["InstanceId"]):
                            self.targets[machine.id] = machine


class Connection(socketserver.BaseRequestHandler):
    server: Balancer

    def handle(self) -> None:
        for target in filter(Machine.has_power, list(self.server.targets.values())):
            try:
                upstream = socket.create_connection((target.address, PORT), timeout=2)
            except OSError:
                continue
            with upstream, suppress(OSError):
                self.relay(upstream, target)
            return

    def relay(self, upstream: socket.socket, target: Machine) -> None:
        other_end = {self.request: upstream, upstream: self.request}
        while target.has_power():
            for source in select.select(list(other_end), [], [], 1)[0]:
                if not (data := source.recv(1 << 16)):
                    return
                other_end[source].sendall(data)


@contextmanager
def balancing(site: Site, arn: str, name: str) -> Iterator[None]:
    """Meanwhile its DNS name resolves, in the mount namespace that `isolate` has made."""
    network.ip(f"address add {ADDRESS}/32 dev {network.BRIDGE}")
    with ExitStack() as stack:
        hosts = stack.enter_context(tempfile.NamedTemporaryFile("w"))
        Path(hosts.name).write_text(f"127.0.0.1 localhost\n{ADDRESS} {name}\n")
        subprocess.run(["mount", "--bind", hosts.name, "/etc/hosts"], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", "/etc/hosts"], check=True)
        balancer = stack.enter_context(Balancer(site, arn))
        follower = threading.Thread(target=balancer.follow_targets, daemon=True)
        follower.start()
        stack.callback(follower.join)
        stack.callback(balancer.is_over.set)
        threading.Thread(target=balancer.serve_forever, args=(0.1,), daemon=True).start()
        stack.callback(balancer.shutdown)
        yield
