"""The control plane's side of joining: the token, the approval, and the labels that a kubelet may not set."""

from __future__ import annotations

import base64
import json
import re
import secrets
import time

from https import Client
from kubelet import REQUESTS, SIGNER
from machine import Json, Problem, digest, log, run, settings
from provider import TOKEN, Provider

TOKEN_SECONDS = 60 * 60
TOKEN_GROUP = "system:bootstrappers:prov"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
LABELLED = "prov/labelled"
# In a cluster that was taken over from kops, it tells prov's nodes from kops's.
LAUNCHED = "prov/launched"


def publish_token(cloud: Provider, api: Client) -> None:
    """Keeps a token in the object store that the API knows and that has half its life left."""
    if published := cloud.find(TOKEN):
        old = json.loads(published)
        if old["expires"] > time.time() + TOKEN_SECONDS / 2 and api.find(
            f"{SECRETS}/bootstrap-token-{old['token'][:6]}"
        ):
            return
    name, secret, expires = secrets.token_hex(3), secrets.token_hex(8), int(time.time()) + TOKEN_SECONDS
    fields = {
        "token-id": name,
        "token-secret": secret,
        "expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expires)),
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": TOKEN_GROUP,
    }
    api.call(
        "POST",
        SECRETS,
        {
            "metadata": {"name": f"bootstrap-token-{name}"},
            "type": "bootstrap.kubernetes.io/token",
            "stringData": fields,
        },
    )
    cloud.put(TOKEN, json.dumps({"token": f"{name}.{secret}", "expires": expires}).encode())


def group_of(cloud: Provider, instance: str) -> Json:
    """The settings of the instance's group, if it is a live instance of this cluster."""
    name = cloud.group_of(instance)
    return json.loads(cloud.get("channel/groups.json")).get(name) if name else None


def instance_named_in(cloud: Provider, request: bytes) -> str | None:
    """The instance whose node is the subject of a certificate request."""
    try:
        subject = run("openssl", "req", "-noout", "-subject", "-nameopt", "RFC2253", feed=request.decode("ascii"))
    except (Problem, UnicodeDecodeError):
        return None
    named = re.fullmatch(rf"subject= ?CN=system:node:({cloud.instance_pattern}),O=system:nodes\n", subject)
    return named[1] if named else None


def objection(cloud: Provider, request: bytes) -> str | None:
    if not (instance := instance_named_in(cloud, request)):
        return "it does not name an instance"
    if cloud.claim_of(instance) != digest(request):
        return f"{instance} has not claimed it"
    if (group_of(cloud, instance) or {}).get("role") != "Node":
        return f"{instance} is not a worker of this cluster"
    return None


def decide(api: Client, item: Json, objection: str | None, otherwise: str) -> None:
    """Denies a request if there is an objection to it, and else approves it."""
    name = item["metadata"]["name"]
    verdict = {
        "type": "Denied" if objection else "Approved",
        "status": "True",
        "reason": "ProvAgent",
        "message": objection or otherwise,
    }
    api.call("PUT", f"{REQUESTS}/{name}/approval", item | {"status": {"conditions": [verdict]}})
    log.info("%s %s: %s", verdict["type"], name, verdict["message"])


def judge_requests(cloud: Provider, api: Client) -> None:
    for item in api.call("GET", f"{REQUESTS}?fieldSelector=spec.signerName={SIGNER}")["items"]:
        if TOKEN_GROUP in item["spec"].get("groups", []) and not item.get("status", {}).get("conditions"):
            request = base64.b64decode(item["spec"]["request"])
            decide(api, item, objection(cloud, request), "claimed by its instance")


def label_nodes(cloud: Provider, api: Client) -> None:
    is_from_kops = "kops" in settings()
    for node in api.call("GET", f"/api/v1/nodes?labelSelector=!{LABELLED}")["items"]:
        name = node["metadata"]["name"]
        if not (group := group_of(cloud, name)):
            continue
        labels = group["labels"] | {LABELLED: "true"}
        # Only prov's workers have a claim. Beside kops's they keep it, in case their Node is registered again.
        if is_from_kops and (group["role"] == "ControlPlane" or cloud.claim_of(name)):
            labels[LAUNCHED] = "true"
        api.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}})
        if not is_from_kops:
            cloud.drop_claim(name)
