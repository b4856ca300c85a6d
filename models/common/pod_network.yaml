# The pod network: its addon, and what it needs of the machines and the control plane.
let:
  pod_network_files: "${{g.name: [] for g in members}}"
  pod_network_kubelet: "${{g.name: {} for g in members}}"
  pod_network_sysctls: []
  pod_network_controller_flags: {}
  pod_network_proxy_config: {}
  # What the agent's `pod_network.py` reads.
  pod_network_settings: {}

  pod_network_documents:
    - when: ${cluster.networking.flannel != null}
      item:
        apiVersion: prov/v1
        kind: Upstream
        sources: ${[upstream[path] for path in upstream if starts_with(path, 'flannel-io/')]}
        replace: {10.244.0.0/16: "${cluster.podCIDR}"}
    - when: ${cluster.networking.calico != null}
      item:
        apiVersion: prov/v1
        kind: Upstream
        sources: ${[upstream[path] for path in upstream if starts_with(path, 'projectcalico/')]}
        kustomization:
          patches:
            - patch: ${json(calico_patch)}

  calico_patch:
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: calico-node, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - name: calico-node
              env:
                - {name: CALICO_IPV4POOL_CIDR, value: "${cluster.podCIDR}"}
                # A control-plane machine may have two interfaces.
                - {name: IP_AUTODETECTION_METHOD, value: kubernetes-internal-ip}
