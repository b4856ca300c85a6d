"""The real helm, packed as its publisher packs it, and charts to give it."""

import functools
import io
import tarfile
from pathlib import Path

HELM = Path(__file__).resolve().parents[1] / ".parts/helm/bin/helm"
HELM_ARCHIVE = "helm-v4.2.0-linux-amd64.tar.gz"


def archive(files):
    """Packs a map from paths to their text or bytes."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as tar:
        for path, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


@functools.cache
def helm_archive():
    return archive({"linux-amd64/helm": HELM.read_bytes()})
