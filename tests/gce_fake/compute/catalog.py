"""What Google provides in every project: regions, zones, types and public images."""

import re

from ..exchange import Json

ROOT = "https://www.googleapis.com/compute/v1/"
REGIONS = ["asia-east1", "europe-west1", "europe-west4", "us-central1", "us-east1", "us-east4", "us-test1", "us-west1"]
ZONES = [f"{region}-{letter}" for region in REGIONS for letter in "abcdf"]
DISK_TYPES = ["pd-standard", "pd-balanced", "pd-ssd", "pd-extreme", "hyperdisk-balanced"]
SHARED_CORES = {"e2-micro": 1024, "e2-small": 2048, "e2-medium": 4096, "f1-micro": 614, "g1-small": 1740}
MEGABYTES_PER_CORE = {"standard": 4096, "highmem": 8192, "highcpu": 1024}
QUOTAS = {"CPUS": 2400, "INSTANCES": 6000, "IN_USE_ADDRESSES": 575, "STATIC_ADDRESSES": 175, "SSD_TOTAL_GB": 40960}
# Each image's family, by project. The last of a family is its newest.
IMAGES = {
    "ubuntu-os-cloud": {
        "ubuntu-2204-jammy-v20260101": "ubuntu-2204-lts",
        "ubuntu-2404-noble-amd64-v20260101": "ubuntu-2404-lts-amd64",
        "ubuntu-2404-noble-amd64-v20260601": "ubuntu-2404-lts-amd64",
        "ubuntu-2404-noble-arm64-v20260601": "ubuntu-2404-lts-arm64",
        "ubuntu-2604-resolute-amd64-v20221018": "ubuntu-2604-lts-amd64",
    },
    "debian-cloud": {"debian-12-bookworm-v20260601": "debian-12", "debian-13-trixie-v20260601": "debian-13"},
}


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def machine_type(name: str) -> Json:
    if name in SHARED_CORES:
        return {"guestCpus": 2, "memoryMb": SHARED_CORES[name], "isSharedCpu": True}
    if found := re.fullmatch(r"(e2|g2|n1|n2d?|n4|t2[ad]|c[234][ad]?)-(standard|highmem|highcpu)-(\d+)", name):
        cores, architecture = int(found[3]), "ARM64" if found[1].endswith("a") else "X86_64"
        return {"guestCpus": cores, "memoryMb": cores * MEGABYTES_PER_CORE[found[2]], "architecture": architecture}
    found = re.fullmatch(r"(?:\w+-)?custom-(\d+)-(\d+)", name)
    return found and {"guestCpus": int(found[1]), "memoryMb": int(found[2])}


def provided(path: str) -> Json:
    """The resource at a path, if it is one of Google's."""
    _, project, *steps = path.split("/")
    base, fields = f"{ROOT}projects/{project}", None
    match steps:
        case []:
            fields = {"kind": "compute#project", "quotas": [{"metric": "NETWORKS", "limit": 50.0, "usage": 0.0}]}
        case ["regions", region] if region in REGIONS:
            zones = [f"{base}/zones/{zone}" for zone in ZONES if region_of(zone) == region]
            quotas = [{"metric": metric, "limit": float(limit), "usage": 0.0} for metric, limit in QUOTAS.items()]
            fields = {"kind": "compute#region", "status": "UP", "zones": zones, "quotas": quotas}
        case ["zones", zone] if zone in ZONES:
            fields = {"kind": "compute#zone", "status": "UP", "region": f"{base}/regions/{region_of(zone)}"}
        case ["zones", zone, "machineTypes", name] if zone in ZONES and machine_type(name):
            fields = {"kind": "compute#machineType", "zone": zone} | machine_type(name)
        case ["zones", zone, "diskTypes", name] if zone in ZONES and name in DISK_TYPES:
            fields = {"kind": "compute#diskType"}
        case ["global", "gateways", "default-internet-gateway"]:
            fields = {}
        case ["global", "images", name] if name in IMAGES.get(project, {}):
            fields = {"kind": "compute#image", "family": IMAGES[project][name], "status": "READY", "diskSizeGb": "10"}
            fields |= {"architecture": "ARM64" if "arm64" in name else "X86_64", "id": name[-8:]}
            fields |= {"creationTimestamp": f"{name[-8:-4]}-{name[-4:-2]}-{name[-2:]}T00:00:00.000Z"}
    return None if fields is None else fields | {"name": path.rpartition("/")[2], "selfLink": ROOT + path}


def listed(folder: str) -> dict[str, Json]:
    """Google's own entries of a collection."""
    known = {
        "regions": REGIONS,
        "zones": ZONES,
        "diskTypes": DISK_TYPES,
        "machineTypes": [
            *SHARED_CORES,
            *(f"{series}-standard-{cores}" for series in ("e2", "n2") for cores in (2, 4, 8)),
        ],
        "images": IMAGES.get(folder.split("/")[1], {}),
    }
    return {f"{folder}/{name}": provided(f"{folder}/{name}") for name in known.get(folder.rpartition("/")[2], [])}
