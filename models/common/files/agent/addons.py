"""Applies the channel's addons, and prunes what has left them.

An addon is a file of Kubernetes objects. Among them, a `prov/v1` document stands for upstream's manifests or for a
Helm chart.
"""

import subprocess
from dataclasses import replace

import charts
import kops_addons
import kubectl
import ledger
import upstream
from https import Client
from ledger import Ledger
from machine import Json, Problem, digest, log, settings
from provider import Provider

import yaml

CHANNEL = "channel/addons/"
# An addon that has never applied may be the successor of one that went. By the start of its name, these are the starts of
# the names of those that it may succeed: a chart can take the place of any addon.
SUCCESSORS = {"user-": ("user-", "chart-"), "chart-": ("",)}


def install(cloud: Provider, name: str, text: str, is_upgrade: bool) -> list[Json]:
    """Every document is fetched and rendered before any object is applied. Returns what names each object."""
    objects = []
    for document in kubectl.parse(text):
        if document["apiVersion"] != "prov/v1":
            objects.append(document)
        elif document["kind"] == "Chart":
            objects += charts.render(document, is_upgrade)
        else:
            objects += kubectl.parse(upstream.render(cloud, document))
    charts.clear_hooks(objects, digest(text.encode()))
    if "kops" in settings():
        objects = kops_addons.adapt(name, objects)
    return kubectl.apply(objects)


def attempt(cloud: Provider, name: str, content: bytes, old: Ledger) -> Ledger:
    """An addon that fails keeps the objects that it had. Those that it has added are noted, to be pruned with it."""
    try:
        return Ledger(digest(content), install(cloud, name, content.decode(), is_upgrade=bool(old.sha256)))
    except kubectl.PartlyApplied as error:
        objects = {kubectl.identity(item): item for item in old.objects + error.taken}
        return replace(old, objects=list(objects.values()), error=str(error))
    except (Problem, OSError, subprocess.TimeoutExpired) as error:
        return replace(old, error=str(error))
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        return replace(old, error=f"{type(error).__name__}: {error}")


def departed(channel: dict[str, bytes], ledgers: dict[str, Ledger]) -> set[str]:
    """The addons to prune."""
    # An empty channel is one that is not written yet, or whose cluster is being deleted.
    gone = ledgers.keys() - channel.keys() if channel else set()
    for prefix, predecessors in SUCCESSORS.items():
        if any(name.startswith(prefix) and not ledgers[name].sha256 for name in channel):
            gone = {name for name in gone if not name.startswith(predecessors) or not ledgers[name].objects}
    return gone


def pending(channel: dict[str, bytes], ledgers: dict[str, Ledger]) -> list[str]:
    def is_applied(name: str) -> bool:
        return name in ledgers and ledgers[name].sha256 == digest(channel[name]) and not ledgers[name].error

    # Nodes do not join or turn ready without these, so they do not wait for the others' downloads.
    first = ("cloud-controller", "node-bootstrap", "pod-network")
    return sorted((name for name in channel if not is_applied(name)), key=lambda name: name not in first)


def reconcile(cloud: Provider, api: Client) -> None:
    channel = {key.removeprefix(CHANNEL).removesuffix(".yaml"): cloud.get(key) for key in cloud.keys(CHANNEL)}
    apply_channel(cloud, api, channel)
    if "kops" in settings():
        kops_addons.prune(api, set(channel), ledger.read(api))


def apply_channel(cloud: Provider, api: Client, channel: dict[str, bytes]) -> None:
    old = ledger.read(api)
    if not pending(channel, old) and not departed(channel, old):
        return
    with ledger.lease(api) as hold:
        if not hold():
            return
        # Another node may have done the work in the meantime.
        old = ledger.read(api)
        new = dict(old)
        for name in pending(channel, old):
            new[name] = attempt(cloud, name, channel[name], old.get(name, Ledger()))
            if not hold():
                return
        settle(api, channel, old, new)


def settle(api: Client, channel: dict[str, bytes], old: dict[str, Ledger], new: dict[str, Ledger]) -> None:
    """Prunes what is no longer wanted, and writes the ledgers that have changed."""
    # An object may have moved to another addon, so each is held against all that is wanted.
    wanted = [item for name in channel for item in new[name].objects]
    for name in channel:
        before = old.get(name, Ledger())
        if new[name] == before:
            continue
        kubectl.prune(before.objects, wanted)
        ledger.write(api, name, new[name])
        if new[name].error:
            log.warning("addon %s: %s", name, new[name].error)
        else:
            log.info("applied addon %s", name)
    for name in departed(channel, new):
        kubectl.prune(old[name].objects, wanted)
        ledger.remove(api, name)
