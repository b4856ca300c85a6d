"""Which etcd this node runs. It is chosen once, so that a restart of the agent restarts no pod."""

from __future__ import annotations

import re
from pathlib import Path

import certificates
from machine import Json, Problem, log, run, write

CHOSEN = Path("/var/lib/prov/etcd-image")
# Earlier patches of 3.5 store changes of members so that 3.6 can take a voter for a learner, or revive a removed member.
SAFE_PATCH = 26


def safer_than(image: str) -> str | None:
    found = re.fullmatch(r"(.*/etcd):3\.5\.(\d+)-\d+", image)
    return f"{found[1]}:3.5.{SAFE_PATCH}-0" if found and int(found[2]) < SAFE_PATCH else None


def version_of(image: str) -> tuple[int, int, int]:
    found = re.search(r":v?(\d+)\.(\d+)\.(\d+)[^/]*$", image)
    if not found:
        raise Problem(f"the tag of {image} names no version of etcd")
    return int(found[1]), int(found[2]), int(found[3])


def for_member(settings: Json) -> str:
    """Data that came from kops must never meet an older etcd than the one that wrote it."""
    own = choose()
    return max(own, settings["kops"]["image"], key=version_of) if "kops" in settings else own


def choose() -> str:
    if CHOSEN.exists():
        return CHOSEN.read_text()
    images = run("kubeadm", "config", "images", "list", "--config", certificates.KUBEADM).split()
    image = next(image for image in images if "/etcd:" in image)
    if safer := safer_than(image):
        try:
            run("ctr", "--namespace=k8s.io", "images", "pull", "--hosts-dir=/etc/containerd/certs.d", safer)
            image = safer
        except Problem as error:
            # A registry mirror may hold only the images that kubeadm names.
            log.warning("running %s, since %s", image, error)
    write(CHOSEN, image)
    return image
