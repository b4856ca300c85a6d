# The files of a control-plane machine: kubeadm's settings, and etcd's pods.
let:
  etcd_ports:
    main: {client: 2379, peer: 2380, metrics: 2383}
    events: {client: 2381, peer: 2382, metrics: 2384}
  # Where a control-plane node attaches kops's volumes, to copy their data.
  kops_etcd_devices: {main: /dev/xvdw, events: /dev/xvdx}
  etcd_layout: "${{name: etcd_ports[name] + {'device': etcd_devices[name]} for name in etcd_ports}}"

  # kubeadm's own etcd phase is never run, since there are two clusters. The agent adds the image and the membership.
  etcd_pods:
    - for_each: {etcd: "${cluster.etcdClusters}", ports: ["${etcd_layout[etcd.name]}"]}
      item:
        apiVersion: v1
        kind: Pod
        metadata: {name: "etcd-${etcd.name}", namespace: kube-system, labels: {component: "etcd-${etcd.name}", tier: control-plane}}
        spec:
          hostNetwork: true
          priorityClassName: system-node-critical
          containers:
            - name: etcd
              command:
                - etcd
                - --listen-client-urls=https://127.0.0.1:${ports.client},https://SLOT_ADDRESS:${ports.client}
                - --advertise-client-urls=https://SLOT_ADDRESS:${ports.client}
                - --listen-peer-urls=https://SLOT_ADDRESS:${ports.peer}
                - --listen-metrics-urls=http://127.0.0.1:${ports.metrics}
                - --client-cert-auth=true
                - --cert-file=/etc/kubernetes/pki/etcd/server.crt
                - --key-file=/etc/kubernetes/pki/etcd/server.key
                - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
                - --peer-client-cert-auth=true
                - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
                - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
                - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
              readinessProbe: {httpGet: {host: 127.0.0.1, port: "${ports.metrics}", path: /health}, periodSeconds: 5, timeoutSeconds: 5}
              resources:
                requests:
                  cpu: ${get(etcd, 'cpuRequest', null) or '100m'}
                  memory: ${get(etcd, 'memoryRequest', null) or '100Mi'}
              volumeMounts:
                - {name: data, mountPath: "/mnt/etcd/${etcd.name}"}
                - {name: certificates, mountPath: /etc/kubernetes/pki/etcd, readOnly: true}
          volumes:
            - {name: data, hostPath: {path: "/mnt/etcd/${etcd.name}"}}
            - {name: certificates, hostPath: {path: /etc/kubernetes/pki/etcd}}

  discovery: ${cluster.serviceAccountIssuerDiscovery}
  issuer: ${discovery.issuer}
  own_issuer: https://${cluster.masterInternalName}
  # Tokens from before the keys were published stay good.
  more_issuers: >-
    ${[other for other in unique(get(cluster.kubeAPIServer, 'additionalServiceAccountIssuers', []) + (discovery.storage ? [own_issuer] : []))
      if other != (issuer or own_issuer)]}
  # The first issuer is the one that signs, and kubeadm sorts its `extraArgs`; so the others come by a patch.
  issuer_files:
    - when: ${more_issuers}
      item:
        path: /etc/prov/patches/kube-apiserver+json.json
        content: >-
          ${json([{'op': 'add', 'path': '/spec/containers/0/command/-', 'value': '--service-account-issuer=' + other} for other in more_issuers])}

  patch_files: ${issuer_files + coredns_patch_files}

  # The kubelet's probes have no credentials, so the health checks stay open. That takes an authentication file. The API
  # server accepts only one, and none beside the OIDC flags; the agent then closes everything, and probes the port.
  own_api_flags: ${get(cluster.kubeAPIServer, 'flags', {})}
  refuses_anonymous: ${not get(cluster.kubeAPIServer, 'anonymousAuth', not kops)}
  has_own_authentication: >-
    ${[name for name in own_api_flags if name == 'authentication-config' or starts_with(name, 'oidc-')]
      or get(cluster.kubeAPIServer, 'oidcRequiredClaim', [])}
  anonymous_files:
    - when: ${refuses_anonymous and not has_own_authentication}
      item: {path: /etc/kubernetes/pki/authentication.yaml, content: "${yaml(anonymous_configuration)}"}
  anonymous_configuration:
    apiVersion: "apiserver.config.k8s.io/${minor_version in ['32', '33'] ? 'v1beta1' : 'v1'}"
    kind: AuthenticationConfiguration
    anonymous: {enabled: true, conditions: [{path: /healthz}, {path: /livez}, {path: /readyz}]}

  # The tokens that kops's API server gave out name these audiences.
  inherited_api_flags: >-
    ${(get(kops, 'apiAudiences', []) ? {'api-audiences': join(kops.apiAudiences, ',')} : {})
      + (get(kops, 'jwksUri', null) and not discovery.storage ? {'service-account-jwks-uri': kops.jwksUri} : {})}
  api_flags: >-
    ${{'encryption-provider-config': '/etc/kubernetes/pki/encryption.yaml',
      'service-account-issuer': issuer or own_issuer,
      'enable-admission-plugins': join(unique(['NodeRestriction'] + get(cluster.kubeAPIServer, 'enableAdmissionPlugins', [])
        + get(cluster.kubeAPIServer, 'appendAdmissionPlugins', [])), ',')}
      + ('events' in [e.name for e in cluster.etcdClusters]
        ? {'etcd-servers-overrides': '/events#https://127.0.0.1:${etcd_layout.events.client}'} : {})
      + (discovery.storage ? {'service-account-jwks-uri': issuer + '/openid/v1/jwks'} : {})
      + {'authentication-config': file.path for file in anonymous_files}
      + inherited_api_flags + cloud_api_flags + own_api_flags}
  # The file that signs must hold one certificate, while ca.crt holds all that are trusted.
  controller_flags: >-
    ${{'cloud-provider': 'external', 'cluster-signing-cert-file': '/etc/kubernetes/pki/ca-primary.crt'}
      + pod_network_controller_flags + get(cluster.kubeControllerManager, 'flags', {})}
  scheduler_flags: ${get(cluster.kubeScheduler, 'flags', {})}

  # Where `fileAssets` and audit logs are expected.
  host_folders:
    - {name: srv, hostPath: /srv/kubernetes, mountPath: /srv/kubernetes, readOnly: true, pathType: DirectoryOrCreate}
    - {name: assets, hostPath: /etc/kubernetes/audit, mountPath: /etc/kubernetes/audit, readOnly: true, pathType: DirectoryOrCreate}
    - when: ${'audit-log-path' in api_flags}
      item: {name: logs, hostPath: /var/log, mountPath: /var/log}

  init_configuration:
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: InitConfiguration
    localAPIEndpoint: {advertiseAddress: SLOT_ADDRESS, bindPort: 443}
    nodeRegistration: {criSocket: "unix:///run/containerd/containerd.sock"}
  kubeadm_documents:
    - "${init_configuration + (patch_files ? {'patches': {'directory': '/etc/prov/patches'}} : {})}"
    - apiVersion: kubeadm.k8s.io/v1beta4
      kind: ClusterConfiguration
      clusterName: ${cluster.name}
      kubernetesVersion: v${cluster.kubernetesVersion}
      controlPlaneEndpoint: ${cluster.masterInternalName}:443
      networking: {podSubnet: "${cluster.podCIDR}", serviceSubnet: "${cluster.serviceClusterIPRange}"}
      etcd: {local: {dataDir: /mnt/etcd/main/data}}
      apiServer:
        certSANs: >-
          ${[cluster.masterPublicName, '127.0.0.1', 'SLOT_OUTER_ADDRESS'] + cluster.additionalSans + balancer_addresses}
        extraArgs: >-
          ${[{'name': name, 'value': api_flags[name]} for name in api_flags]
            + [{'name': 'oidc-required-claim', 'value': claim} for claim in get(cluster.kubeAPIServer, 'oidcRequiredClaim', [])]}
        extraVolumes: ${host_folders}
      controllerManager:
        extraArgs: "${[{'name': name, 'value': controller_flags[name]} for name in controller_flags]}"
      scheduler:
        extraArgs: "${[{'name': name, 'value': scheduler_flags[name]} for name in scheduler_flags]}"
    - >-
      ${{'apiVersion': 'kubeproxy.config.k8s.io/v1alpha1', 'kind': 'KubeProxyConfiguration'}
        + pod_network_proxy_config + get(cluster.kubeProxy, 'config', {})}

  slot_files: >-
    ${{g.name: [{'path': '/etc/prov/' + name + '.yaml',
      'content': replace(replace(texts[name], 'SLOT_ADDRESS', slot_address_of[g.name]), 'SLOT_OUTER_ADDRESS', outer_address_of[g.name])}
      for texts in [{'kubeadm': join([yaml(d) for d in kubeadm_documents], '---' + newline)}
        + {pod.metadata.name: yaml(pod) for pod in etcd_pods}] for name in texts] for g in slots}}

  slot_settings: >-
    ${{g.name: {
      'etcd': [{
        'cluster': e.name,
        'member': m.name,
        'address': slot_address_of[g.name],
        'volume': etcd_volumes['${e.name}/${m.name}'],
        'device': etcd_layout[e.name].device,
        'folder': '/mnt/etcd/' + e.name,
        'clientPort': etcd_layout[e.name].client,
        'peerPort': etcd_layout[e.name].peer,
        'snapshots': e.name == 'main' ? cluster.prov.etcdSnapshots : null}
        + (kops ? {'kops': {
          'volume': get(kops.etcdVolumes, '${e.name}/${m.name}', null),
          'device': kops_etcd_devices[e.name],
          'image': get(kops.etcdImages, e.name, null)}} : {})
        for e in cluster.etcdClusters for m in e.etcdMembers if m.instanceGroup == g.name],
      'resources': {
        'kube-apiserver': get(cluster.kubeAPIServer, 'resources', {}),
        'kube-controller-manager': get(cluster.kubeControllerManager, 'resources', {}),
        'kube-scheduler': get(cluster.kubeScheduler, 'resources', {})},
      'closesAnonymousAuth': refuses_anonymous and not anonymous_files,
      'signsKubeletCertificates': signs_kubelet_certificates,
      'objects': coredns_objects,
      'kubeadmAddons': ['coredns'] + (get(cluster.kubeProxy, 'enabled', true) ? ['kube-proxy'] : [])
    } + cloud_slot_settings[g.name] + (kops ? {'kops': {}} : {}) for g in slots}}
