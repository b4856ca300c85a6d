"""kops's state store for one cluster, and certificates from the CAs in it."""

import base64
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import yaml

BUCKET = "kops-state"


def general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class KopsStore:
    def __init__(self, s3: Any, cluster: str) -> None:
        self.s3, self.cluster = s3, cluster

    def contents(self, folder: str = "") -> dict[str, bytes]:
        listed = self.s3.list_objects_v2(Bucket=BUCKET, Prefix=f"{self.cluster}/{folder}")["Contents"]
        paths = [each["Key"].removeprefix(f"{self.cluster}/") for each in listed]
        return {path: self.read(path) for path in paths}

    def read(self, path: str) -> bytes:
        return bytes(self.s3.get_object(Bucket=BUCKET, Key=f"{self.cluster}/{path}")["Body"].read())

    def load(self, path: str) -> Any:
        return yaml.safe_load(self.read(path))

    def edit(self, path: str, change: Callable[[dict[str, Any]], object]) -> None:
        document = self.load(path)
        change(document["spec"])
        self.s3.put_object(Bucket=BUCKET, Key=f"{self.cluster}/{path}", Body=yaml.safe_dump(document).encode())

    def primary(self, keyset: str) -> tuple[str, str]:
        """Its certificate and its key."""
        spec = self.load(f"pki/private/{keyset}/keyset.yaml")["spec"]
        (entry,) = (each for each in spec["keys"] if each["id"] == spec["primaryId"])
        return base64.b64decode(entry["publicMaterial"]).decode(), base64.b64decode(entry["privateMaterial"]).decode()

    def issue(self, keyset: str, subject: str, names: Sequence[str] = ()) -> tuple[str, str]:
        """A certificate for a client or a server, and its key."""
        ca, ca_key = (part.encode() for part in self.primary(keyset))
        signer: Any = serialization.load_pem_private_key(ca_key, None, unsafe_skip_rsa_key_validation=True)
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.load_pem_x509_certificate(ca).subject,
            subject_name=x509.Name.from_rfc4514_string(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=1),
        )
        uses = [x509.ExtendedKeyUsageOID.CLIENT_AUTH, x509.ExtendedKeyUsageOID.SERVER_AUTH]
        builder = builder.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        if names:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(general_name, names)), critical=False)
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
        return builder.sign(signer, hashes.SHA256()).public_bytes(pem).decode(), private.decode()

    def kubeconfig(self, server: str, subject: str) -> str:
        parts = (self.primary("kubernetes-ca")[0], *self.issue("kubernetes-ca", subject))
        ca, certificate, key = (base64.b64encode(part.encode()).decode() for part in parts)
        name = self.cluster
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": f"https://{server}", "certificate-authority-data": ca}}],
            "users": [{"name": name, "user": {"client-certificate-data": certificate, "client-key-data": key}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        return yaml.safe_dump(config)
