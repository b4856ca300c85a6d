"""What each addon last applied, and why it now fails. It is in the cluster, so a restore takes it back too."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from https import Client, Refused
from machine import Json, Problem, log

LEDGERS = "/api/v1/namespaces/kube-system/configmaps"
LABEL = "prov/addon"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
LEASE = "prov-addons"
LEASE_SECONDS = 180
TIME = "%Y-%m-%dT%H:%M:%S.000000Z"


@dataclass
class Ledger:
    # Of the channel's file, as it was when it last applied.
    sha256: str = ""
    objects: list[Json] = field(default_factory=list)
    # `prov validate cluster` reports it.
    error: str = ""


def read(api: Client) -> dict[str, Ledger]:
    ledgers = {}
    for item in api.call("GET", f"{LEDGERS}?labelSelector={LABEL}")["items"]:
        data = item["data"]
        ledger = Ledger(data["sha256"], json.loads(data["objects"]), data.get("error", ""))
        ledgers[item["metadata"]["labels"][LABEL]] = ledger
    return ledgers


def write(api: Client, name: str, ledger: Ledger) -> None:
    data = {"sha256": ledger.sha256, "objects": json.dumps(ledger.objects)}
    if ledger.error:
        data["error"] = ledger.error
    path = f"{LEDGERS}/prov-addon-{name}"
    body = {"metadata": {"name": f"prov-addon-{name}", "labels": {LABEL: name}}, "data": data}
    if api.find(path):
        api.call("PUT", path, body)
    else:
        api.call("POST", LEDGERS, body)


def remove(api: Client, name: str) -> None:
    api.call("DELETE", f"{LEDGERS}/prov-addon-{name}")


def take_lease(api: Client) -> bool:
    """Takes or renews the lease. The API server refuses all but one of those that try at the same time."""
    holder, now = socket.gethostname(), time.time()
    spec = {"holderIdentity": holder, "renewTime": time.strftime(TIME, time.gmtime(now))}
    old = api.find(f"{LEASES}/{LEASE}")
    if old and old["spec"]["holderIdentity"] != holder:
        stale_before = time.strftime(TIME, time.gmtime(now - LEASE_SECONDS))
        if old["spec"]["renewTime"] > stale_before:
            return False
    try:
        if old:
            api.call("PUT", f"{LEASES}/{LEASE}", old | {"spec": spec})
        else:
            api.call("POST", LEASES, {"metadata": {"name": LEASE}, "spec": spec})
    except Refused as error:
        if error.status not in (404, 409):
            raise
        return False
    return True


@contextlib.contextmanager
def lease(api: Client) -> Iterator[Callable[[], bool]]:
    """Lets one control-plane node apply at a time, so that a chart's random values all come from one rendering.

    It gives a function that takes or renews the lease, and says whether this node holds it. A thread renews it too,
    since one download from a host that does not answer can outlast it.
    """
    is_held = False
    turn, is_over = threading.Lock(), threading.Event()

    def hold() -> bool:
        nonlocal is_held
        with turn:
            is_held = take_lease(api)
            return is_held

    def keep_renewing() -> None:
        while not is_over.wait(LEASE_SECONDS / 6):
            try:
                if is_held:
                    hold()
            except Problem as error:
                log.warning("cannot renew the addons' lease: %s", error)

    renewer = threading.Thread(target=keep_renewing)
    renewer.start()
    try:
        yield hold
    finally:
        is_over.set()
        renewer.join()
        if is_held:
            api.call("DELETE", f"{LEASES}/{LEASE}")
