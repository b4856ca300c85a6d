"""All that the agent needs of a cloud. Each cloud's `cloud.py` has a `Cloud` that provides it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from machine import Json

# The key under which the control plane publishes the token that workers join with.
TOKEN = "state/join/token"


class Provider(ABC):
    """A failure that is worth another try is a `Problem` or an `OSError`."""

    # That of the object store's addresses, such as `s3://`.
    scheme: str
    # A regular expression for what `instance` gives.
    instance_pattern: str

    # This machine.

    @abstractmethod
    def instance(self) -> str:
        """What the cloud calls it, and so its node's name."""

    @abstractmethod
    def address(self) -> str: ...

    @abstractmethod
    def provider_id(self) -> str:
        """By which the cloud controller finds it."""

    @abstractmethod
    def guard_metadata(self) -> None:
        """Keeps its credentials from pods that have a network of their own."""

    @abstractmethod
    def report(self, content: bytes) -> None:
        """Puts its report where no other machine can."""

    @abstractmethod
    def tidy(self) -> None:
        """Deletes the reports and claims of machines that are gone. The control plane calls it once an hour."""

    def interface_limits(self) -> Json:
        """How many `interfaces` it can have, how many IPv4 `addresses` on each, and whether one `takesPrefixes`.

        Only a cloud that gives pods the addresses of network interfaces is asked.
        """
        raise NotImplementedError

    # The object store. Keys are relative to the cluster's folder.

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def get_url(self, url: str) -> bytes: ...

    @abstractmethod
    def put(self, key: str, body: bytes | Path) -> None:
        """On AWS, a role may write only the folders that `rights.yaml` names for it."""

    def create(self, key: str, body: Path) -> bool:
        """Writes a key only if it is not there, and says whether it did. Of several at once, one wins.

        Only a cloud on which prov takes over kops's clusters is asked.
        """
        raise NotImplementedError

    @abstractmethod
    def delete(self, key: str) -> None:
        """A missing key is no error."""

    @abstractmethod
    def keys(self, prefix: str) -> list[str]:
        """In order."""

    def find(self, key: str) -> bytes | None:
        """Without the right to list the whole bucket, a missing key may be answered with 403; so this lists first."""
        return self.get(key) if key in self.keys(key) else None

    # Joining.

    @abstractmethod
    def claim(self, text: str) -> None:
        """Puts a text where no other machine can."""

    @abstractmethod
    def claim_of(self, instance: str) -> str | None: ...

    @abstractmethod
    def drop_claim(self, instance: str) -> None: ...

    @abstractmethod
    def group_of(self, instance: str) -> str | None:
        """The name of its group, if it is a live machine of this cluster."""

    @abstractmethod
    def addresses_of(self, instance: str) -> set[str]:
        """The IP addresses and DNS names that the cloud has given it."""

    # A control-plane slot.

    @abstractmethod
    def hold_address(self) -> None:
        """Sees to it that this machine answers at the slot's address."""

    @abstractmethod
    def attach_volume(self, etcd: Json) -> list[str]:
        """Returns the paths under which the kernel may show an etcd member's volume."""

    def detach_volume(self, volume: str) -> None:
        """Does nothing unless this machine has it. Only a cloud on which prov takes over kops's clusters is asked."""
        raise NotImplementedError

    @abstractmethod
    def route_pods(self, pods: str) -> None:
        """Routes this slot's range of pods to it, if the cloud controller cannot."""
