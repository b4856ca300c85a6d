"""Programs, kernel settings, hooks and the container runtime."""

from __future__ import annotations

import contextlib
import functools
import http.client
import shutil
import tempfile
import urllib.request
from pathlib import Path

from machine import Json, Problem, digest, log, run, until, write

INSTALLED = Path("/opt/prov/installed")
CTR = ("ctr", "--namespace", "k8s.io")


def download(url: str, sha256: str | None, target: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as answer, target.open("wb") as file:
            shutil.copyfileobj(answer, file)
    except OSError as error:
        raise Problem(f"cannot download {url}: {error}") from None
    except http.client.HTTPException as error:
        # The text of one about a URL quotes its password.
        raise Problem(f"cannot download {url}: {type(error).__name__}") from None
    if sha256 and (actual := digest(target)) != sha256:
        raise Problem(f"{url} has the SHA-256 {actual}, not {sha256}; it is not used")


def install(program: Json) -> None:
    stamp, target = INSTALLED / program["sha256"], Path(program["to"])
    if stamp.exists():
        return
    with tempfile.TemporaryDirectory(dir="/opt/prov") as folder:
        file = Path(folder) / "download"
        download(program["url"], program["sha256"], file)
        if program["unpack"]:
            target.mkdir(parents=True, exist_ok=True)
            run("tar", "--extract", "--gzip", "--no-same-owner", "--file", file, "--directory", target)
        else:
            run("install", "-D", "--mode=755", file, target)
    write(stamp, program["url"])


def keep_rule(table: str, rule: list[str]) -> None:
    try:
        run("iptables", "--wait", f"--table={table}", "--check", *rule)
    except Problem:
        run("iptables", "--wait", f"--table={table}", "--append", *rule)


def masquerade(pods: str, inside: str) -> None:
    """With kubenet, nothing else gives pods the machine's address when they leave the cluster."""
    keep_rule("nat", ["POSTROUTING", "--source", pods, "!", "--destination", inside, "--jump", "MASQUERADE"])


def install_programs(settings: Json) -> None:
    for program in settings["programs"]:
        until(f"install {program['to']}", functools.partial(install, program))


def start_runtime(settings: Json) -> None:
    # A module may be built in, and a setting may not exist in this kernel; neither should keep the machine out.
    for command in (["modprobe", "--all", "overlay", "br_netfilter"], ["sysctl", "--load=/etc/sysctl.d/99-prov.conf"]):
        try:
            run(*command)
        except (Problem, OSError) as error:
            log.warning("%s", error)
    if settings["masquerade"]:
        masquerade(*settings["masquerade"])
    for hook in settings["hooks"]:
        if hook["disabled"]:
            run("systemctl", "mask", "--now", "--", hook["unit"])
    # Started together, so that systemd honours a hook's `before`.
    run(
        "systemctl",
        "start",
        "--no-block",
        "--",
        "containerd",
        *[h["unit"] for h in settings["hooks"] if not h["disabled"]],
    )
    until("reach containerd", lambda: run("ctr", "version"))


def full_reference(image: str) -> str:
    """Unlike the kubelet, ctr takes no other."""
    first, slash, _ = image.partition("/")
    if not slash or not ("." in first or ":" in first or first == "localhost"):
        image = f"docker.io/{'' if slash else 'library/'}{image}"
    if ":" not in image.rpartition("/")[2]:
        image += ":latest"
    return image


def pull(image: str) -> None:
    image = full_reference(image)
    until(f"pull {image}", lambda: run(*CTR, "images", "pull", "--hosts-dir", "/etc/containerd/certs.d", image))


def ensure_image(image: str) -> None:
    """For an image whose tag does not move. One that is there needs no registry."""
    if full_reference(image) not in run(*CTR, "images", "list", "--quiet").split():
        pull(image)


def remove_container(name: str) -> None:
    """Kills it, if there is one. Even one that a crash has left behind keeps its name taken."""
    for command in (["tasks", "delete", "--force"], ["containers", "delete"], ["snapshots", "delete"]):
        with contextlib.suppress(Problem):
            run(*CTR, *command, name)


def is_running(name: str) -> bool:
    tasks = [line.split() for line in run(*CTR, "tasks", "list").splitlines()]
    return any(task[:1] == [name] and "RUNNING" in task for task in tasks)


def start_container(image: str, name: str, options: list[str], command: list[str]) -> None:
    """It outlives the agent, but not a reboot."""
    ensure_image(image)
    run(*CTR, "run", "--detach", *options, full_reference(image), name, *command)


def run_container(image: str, name: str, options: list[str], command: list[str]) -> str:
    """Runs a container on the host's network until it ends. Its image has been pulled."""
    return run(*CTR, "run", "--rm", "--net-host", *options, full_reference(image), name, *command, timeout=3600)


def run_hook(settings: Json, unit: str) -> None:
    container = next(hook["container"] for hook in settings["hooks"] if hook["unit"] == unit)
    options = ["--privileged", "--mount", "type=bind,src=/,dst=/rootfs,options=rbind:rw"]
    options += [f"--env={name}={value}" for name, value in container["environment"].items()]
    pull(container["image"])
    print(run_container(container["image"], f"hook-{unit}", options, container["command"]), end="")
