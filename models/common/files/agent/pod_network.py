"""What the pod network needs of this machine."""

from machine import Json
from provider import Provider


def prepare(settings: Json, cloud: Provider) -> None:
    """Runs at each boot, before the kubelet starts."""


def kubelet_settings(settings: Json, cloud: Provider) -> Json:
    """Those that only the machine can work out. The manifest's own win over them."""
    return {}
