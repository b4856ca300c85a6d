"""The pods of the API server, the controller manager and the scheduler."""

from pathlib import Path

import certificates
from machine import MANIFESTS, Json, write

import yaml

NAMES = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
PREPARED = Path("/var/lib/prov/pods")


def close_anonymous_auth(container: Json) -> None:
    """For an API server whose authentication file, if it has one, is the user's."""
    flag = "--authentication-config="
    files = [Path(word.removeprefix(flag)) for word in container["command"] if word.startswith(flag)]
    # The API server refuses the flag beside a file that decides this itself.
    if any(file.exists() and "anonymous" in (yaml.safe_load(file.read_text()) or {}) for file in files):
        return
    container["command"].append("--anonymous-auth=false")
    # The kubelet's probes have no credentials, so they can only try the port.
    for name in ("startupProbe", "livenessProbe", "readinessProbe"):
        request = container[name].pop("httpGet")
        container[name]["tcpSocket"] = {"host": request["host"], "port": request["port"]}


def prepare(settings: Json) -> None:
    """Runs kubeadm once in a machine's life, before its kubelet has started.

    kubeadm writes where the kubelet looks, and a kubelet would restart each pod for that unfinished file.
    """
    if all((PREPARED / f"{name}.yaml").exists() for name in NAMES):
        return
    certificates.kubeadm("control-plane", "all")
    for name in NAMES:
        file = MANIFESTS / f"{name}.yaml"
        pod = yaml.safe_load(file.read_text())
        container = pod["spec"]["containers"][0]
        for bound, amounts in settings["resources"][name].items():
            container["resources"][bound] = container["resources"].get(bound, {}) | amounts
        if name == "kube-apiserver" and settings["closesAnonymousAuth"]:
            close_anonymous_auth(container)
        file.unlink()
        write(PREPARED / file.name, yaml.safe_dump(pod))


def images() -> list[str]:
    return [yaml.safe_load((PREPARED / f"{name}.yaml").read_text())["spec"]["containers"][0]["image"] for name in NAMES]


def are_started() -> bool:
    return any((MANIFESTS / f"{name}.yaml").exists() for name in NAMES)


def start() -> None:
    """Leaves alone a pod that is as it should be."""
    stamp = certificates.stamp()
    for name in NAMES:
        file = MANIFESTS / f"{name}.yaml"
        if file.exists() and stamp in file.read_text():
            continue
        pod = yaml.safe_load((PREPARED / file.name).read_text())
        pod["metadata"]["annotations"] = pod["metadata"].get("annotations", {}) | {"prov/certificate": stamp}
        write(file, yaml.safe_dump(pod))


def stop() -> None:
    for name in NAMES:
        (MANIFESTS / f"{name}.yaml").unlink(missing_ok=True)
