"""User data that stands in for kops's nodeup and etcd-manager, whose programs cannot be had.

The real etcd, control plane and kubelet run with the settings of the group's nodeupconfig.yaml and etcd manifests.
"""

import base64
import re
from ipaddress import IPv4Network
from typing import Any

import etcd_manager

import yaml

from . import balancer
from .kops_store import KopsStore
from .mirror import releases

# The settings whose flag is not simply their name with dashes.
FLAGS = {
    "allocateNodeCIDRs": "allocate-node-cidrs",
    "apiServerCount": "apiserver-count",
    "clusterCIDR": "cluster-cidr",
    "logLevel": "v",
    "requestheaderExtraHeaderPrefixes": "requestheader-extra-headers-prefix",
    "serviceAccountJWKSURI": "service-account-jwks-uri",
    "serviceClusterIPRange": "service-cluster-ip-range",
}
CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
registry.config_path = "/etc/containerd/certs.d"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
"""
MOUNT = """\
until [ -e {device} ]; do sleep 1; done
blkid --probe {device} || mkfs.ext4 -q {device}
mkdir -p {folder}
mount {device} {folder}
[ -e {folder}/state ] || echo {state} | base64 -d >{folder}/state"""


def flags(settings: dict[str, Any]) -> list[str]:
    found = []
    for name, value in (settings | settings.get("leaderElection", {})).items():
        if name not in ("image", "leaderElection"):
            flag = FLAGS.get(name) or re.sub("([A-Z])", r"-\1", name).lower()
            text = ",".join(value) if isinstance(value, list) else str(value)
            found.append(f"--{flag}={text.lower() if isinstance(value, bool) else text}")
    return found


class KopsNode:
    def __init__(self, store: KopsStore, config: Any, instance: dict[str, Any], mirror: str) -> None:
        self.store, self.config, self.mirror = store, config, mirror
        self.id, self.address = instance["InstanceId"], instance["PrivateIpAddress"]
        self.zone = instance["Placement"]["AvailabilityZone"]
        self.api_name = f"api.internal.{store.cluster}"
        self.is_control_plane = "APIServerConfig" in config
        self.files = {"/srv/kubernetes/ca.crt": store.primary("kubernetes-ca")[0]}
        self.hosts = {self.api_name: "127.0.0.1" if self.is_control_plane else balancer.ADDRESS}
        self.commands: list[str] = []

    def add_pair(self, stem: str, pair: tuple[str, str]) -> None:
        self.files[f"{stem}.crt"], self.files[f"{stem}.key"] = pair

    def add_pod(self, name: str, image: str, command: list[str], folders: list[str], port: int) -> None:
        container = {
            "name": name,
            "image": image,
            "command": command,
            "readinessProbe": {"tcpSocket": {"host": "127.0.0.1", "port": port}, "periodSeconds": 2},
            "volumeMounts": [{"name": f"v{index}", "mountPath": path} for index, path in enumerate(folders)],
        }
        spec = {
            "hostNetwork": True,
            "priorityClassName": "system-cluster-critical",
            "containers": [container],
            "volumes": [{"name": f"v{index}", "hostPath": {"path": path}} for index, path in enumerate(folders)],
        }
        metadata = {"name": name, "namespace": "kube-system", "labels": {"k8s-app": name}}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        self.files[f"{self.config['KubeletConfig']['podManifestPath']}/{name}.manifest"] = yaml.safe_dump(pod)

    def add_etcd(self, cluster: dict[str, Any], member: str, volume: str, addresses: dict[str, str]) -> None:
        """`cluster` is from the completed spec, and `addresses` has that of each member's instance."""
        kind = cluster["name"]
        (url,) = (each for each in self.config["etcdManifests"] if f"/{kind}-" in each)
        manager = self.store.load(url.partition(f"/{self.store.cluster}/")[2])["spec"]["containers"][0]
        options = dict(word[2:].split("=", 1) for word in manager["args"] if "=" in word)
        domain, prefix = options["dns-suffix"].lstrip("."), options["cluster-name"]
        peer, client = (int(options[f"{side}-urls"].rpartition(":")[2]) for side in ("peer", "client"))
        hosts = {f"{prefix}-{each}": f"{prefix}-{each}.{domain}" for each in addresses}
        self.hosts |= {hosts[f"{prefix}-{each}"]: address for each, address in addresses.items()}

        name, token, folder = f"{prefix}-{member}", f"token-of_{kind}", f"/mnt/master-{volume}"
        state = base64.b64encode(etcd_manager.state(token, cluster["version"], hosts, domain, peer, client)).decode()
        device = f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume.replace('-', '')}"
        self.commands.append(MOUNT.format(device=device, folder=folder, state=state))

        pki = f"/etc/kubernetes/pki/etcd-manager-{kind}"
        command = [
            "etcd",
            f"--name={name}",
            f"--data-dir={folder}/data/{token}",
            f"--initial-cluster-token={token}",
            f"--initial-cluster={','.join(f'{each}=https://{host}:{peer}' for each, host in hosts.items())}",
            f"--initial-advertise-peer-urls=https://{hosts[name]}:{peer}",
            f"--advertise-client-urls=https://{hosts[name]}:{client}",
            f"--listen-peer-urls=https://0.0.0.0:{peer}",
            f"--listen-client-urls=https://0.0.0.0:{client}",
        ]
        for side, keyset in (("peer-", f"etcd-peers-ca-{kind}"), ("", "etcd-clients-ca")):
            stem, names = f"{pki}/{side}me", [hosts[name], self.address, "127.0.0.1"]
            self.add_pair(stem, self.store.issue(keyset, f"CN={name}", names))
            self.files[f"{pki}/{keyset}.crt"] = self.config["CAs"][keyset]
            command += [f"--{side}cert-file={stem}.crt", f"--{side}key-file={stem}.key"]
            command += [f"--{side}trusted-ca-file={pki}/{keyset}.crt", f"--{side}client-cert-auth=true"]
        image = f"registry.k8s.io/etcd:v{cluster['version']}"
        self.add_pod(f"etcd-manager-{kind}", image, command, [folder, pki], client)

    def add_api_server(self) -> None:
        settings, folder = self.config["APIServerConfig"]["KubeAPIServer"], "/srv/kubernetes/kube-apiserver"
        service = str(IPv4Network(settings["serviceClusterIPRange"])[1])
        names = ["kubernetes", self.api_name, "127.0.0.1", service, *self.config["ApiserverAdditionalIPs"]]
        self.add_pair(f"{folder}/server", self.store.issue("kubernetes-ca", "CN=kubernetes-master", names))
        self.add_pair(f"{folder}/etcd-client", self.store.issue("etcd-clients-ca", "CN=kube-apiserver"))
        self.add_pair(f"{folder}/aggregator", self.store.issue("apiserver-aggregator-ca", "CN=aggregator"))
        self.files |= {
            f"{folder}/etcd-ca.crt": self.config["CAs"]["etcd-clients-ca"],
            f"{folder}/aggregator-ca.crt": self.config["CAs"]["apiserver-aggregator-ca"],
            f"{folder}/service-account.pub": self.config["APIServerConfig"]["ServiceAccountPublicKeys"],
            f"{folder}/service-account.key": self.store.primary("service-account")[1],
        }
        files = {
            "client-ca-file": "../ca.crt",
            "tls-cert-file": "server.crt",
            "tls-private-key-file": "server.key",
            "etcd-cafile": "etcd-ca.crt",
            "etcd-certfile": "etcd-client.crt",
            "etcd-keyfile": "etcd-client.key",
            "requestheader-client-ca-file": "aggregator-ca.crt",
            "proxy-client-cert-file": "aggregator.crt",
            "proxy-client-key-file": "aggregator.key",
            "service-account-key-file": "service-account.pub",
            "service-account-signing-key-file": "service-account.key",
        }
        command = ["kube-apiserver", *flags(settings), *(f"--{flag}={folder}/{file}" for flag, file in files.items())]
        self.add_pod("kube-apiserver", settings["image"], command, ["/srv/kubernetes"], settings["securePort"])

    def add_controllers(self) -> None:
        self.add_pair("/srv/kubernetes/signer", self.store.primary("kubernetes-ca"))
        signing = [
            "--root-ca-file=/srv/kubernetes/ca.crt",
            "--cluster-signing-cert-file=/srv/kubernetes/signer.crt",
            "--cluster-signing-key-file=/srv/kubernetes/signer.key",
            "--service-account-private-key-file=/srv/kubernetes/kube-apiserver/service-account.key",
        ]
        for name, key, port, more in (
            ("kube-controller-manager", "KubeControllerManager", 10257, signing),
            ("kube-scheduler", "KubeScheduler", 10259, []),
        ):
            settings, folder = self.config["ControlPlaneConfig"][key], f"/var/lib/{name}"
            self.files[f"{folder}/kubeconfig"] = self.store.kubeconfig("127.0.0.1", f"CN=system:{name}")
            command = [name, *flags(settings), f"--kubeconfig={folder}/kubeconfig", *more]
            self.add_pod(name, settings["image"], command, ["/srv/kubernetes", folder], port)

    def kubelet(self) -> str:
        """Adds its files, and returns its command line."""
        settings = self.config["KubeletConfig"]
        subject = f"CN=system:node:{self.id},O=system:nodes"
        self.files[settings["kubeconfigPath"]] = self.store.kubeconfig(self.api_name, subject)
        configuration = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"x509": {"clientCAFile": "/srv/kubernetes/ca.crt"}},
            "cgroupDriver": settings["cgroupDriver"],
            "clusterDNS": [settings["clusterDNS"]],
            "clusterDomain": settings["clusterDomain"],
            "staticPodPath": settings["podManifestPath"],
            # A mirror pod is made only at the first sync after the node has registered.
            "syncFrequency": "5s",
            "providerID": f"aws:///{self.zone}/{self.id}",
        }
        self.files["/var/lib/kubelet/kubelet.conf"] = yaml.safe_dump(configuration)
        return (
            f"/usr/local/bin/kubelet --config=/var/lib/kubelet/kubelet.conf --kubeconfig={settings['kubeconfigPath']} "
            f"--cloud-provider={settings['cloudProvider']} --hostname-override={self.id} --node-ip={self.address} "
            f"--register-with-taints={','.join(settings.get('taints', []))}"
        )

    def user_data(self) -> bytes:
        def download(word: str) -> str:
            (path,) = (each for each in releases() if word in each)
            return f"curl -fsS {self.mirror}/{path}"

        self.files["/etc/containerd/config.toml"] = CONTAINERD.format(
            pause=self.config["containerdConfig"]["sandboxImage"]
        )
        start = "systemd-run -p Restart=always -p RestartSec=2 -p Delegate=yes -p TasksMax=infinity"
        script = [
            "set -e",
            *(f"echo {address} {name} >>/etc/hosts" for name, address in self.hosts.items()),
            f"mkdir -p /opt/cni/bin {self.config['KubeletConfig']['podManifestPath']}",
            download(f"v{self.config['KubernetesVersion']}/bin/linux/amd64/kubelet") + " -o /usr/local/bin/kubelet",
            download("runc.amd64") + " -o /usr/local/sbin/runc",
            download("/containerd-") + " | tar xz -C /usr/local",
            download("/cni-plugins-") + " | tar xz -C /opt/cni/bin",
            "chmod +x /usr/local/bin/kubelet /usr/local/sbin/runc",
            *self.commands,
            f'{start} --unit=containerd -p Type=notify --setenv=PATH="/opt/harness:$PATH" /usr/local/bin/containerd',
            f"{start} --unit=kubelet {self.kubelet()}",
        ]
        files = [{"path": path, "content": content} for path, content in self.files.items()]
        config = {"write_files": files, "runcmd": [["bash", "-c", "\n".join(script)]]}
        return f"#cloud-config\n{yaml.safe_dump(config)}".encode()
