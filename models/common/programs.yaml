# What machines download. `spec.assets.fileRepository` stands in for every publisher's host.
let:
  program_checksums: ${common_program_checksums + cloud_program_checksums}
  manifest_checksums: ${common_manifest_checksums + cloud_manifest_checksums}
  checksums: ${program_checksums + manifest_checksums + release_checksums + fetched_checksums + cluster.prov.checksums}
  mirror: ${cluster.assets.fileRepository}

  # scripts/refresh_pins.py rewrites these two lines.
  newest_containerd: 2.3.4
  newest_runc: 1.4.3
  runtime_defaults: >-
    ${'supported-containerd' in cluster.defaults
      ? {'containerd': newest_containerd, 'runc': newest_runc} : {'containerd': '2.1.7', 'runc': '1.3.5'}}

  # In a path, ARCH, CONTAINERD and RUNC stand for the group's architecture and releases. A download with a `checksum_path`
  # need not be in prov's table: a run reads that file, and reports a failure at the spec's `field`.
  downloads: ${common_downloads + cloud_downloads}
  common_downloads:
    - for_each: {name: [kubelet, kubeadm, kubectl]}
      item:
        host: dl.k8s.io
        path: release/v${cluster.kubernetesVersion}/bin/linux/ARCH/${name}
        checksum_path: release/v${cluster.kubernetesVersion}/bin/linux/ARCH/${name}.sha256
        field: kubernetesVersion
        to: /usr/local/bin/${name}
        roles: "${name == 'kubelet' ? ['ControlPlane', 'Node'] : ['ControlPlane']}"
    - host: github.com
      path: containerd/containerd/releases/download/vCONTAINERD/containerd-CONTAINERD-linux-ARCH.tar.gz
      checksum_path: containerd/containerd/releases/download/vCONTAINERD/containerd-CONTAINERD-linux-ARCH.tar.gz.sha256sum
      field: containerd.version
      to: /usr/local
      unpack: true
    - host: github.com
      path: opencontainers/runc/releases/download/vRUNC/runc.ARCH
      checksum_path: opencontainers/runc/releases/download/vRUNC/runc.sha256sum
      field: containerd.runc.version
      to: /usr/local/sbin/runc
    - {host: github.com, path: containernetworking/plugins/releases/download/v1.8.0/cni-plugins-linux-ARCH-v1.8.0.tgz, to: /opt/cni/bin, unpack: true}

  # Most groups download the same, so the lists are made once for each sort of group.
  download_sorts: >-
    ${{g.name: join([g.role, g.architecture, g.containerd.version or runtime_defaults.containerd,
      g.containerd.runc.version or runtime_defaults.runc], ' ') for g in members}}
  downloads_by_sort: >-
    ${{sort: [d + {key: replace(replace(replace(d[key], 'ARCH', words[1]), 'CONTAINERD', words[2]), 'RUNC', words[3])
          for key in ['path', 'checksum_path'] if key in d} + {'origin': mirror or 'https://' + d.host}
        for d in downloads if words[0] in get(d, 'roles', [words[0]])]
      for sort in unique(values(download_sorts)) for words in [split(sort, ' ')]}}

  # prov reads this, fetches what it names, and expands the models again with `fetched_checksums`.
  unpinned_downloads: >-
    ${unique([{'path': d.path, 'url': '${d.origin}/${d.checksum_path}', 'field': d.field}
      for some in values(downloads_by_sort) for d in some if 'checksum_path' in d and not d.path in checksums])}

  programs_by_sort: >-
    ${{sort: [{
      'url': '${d.origin}/${d.path}',
      'sha256': get(checksums, d.path, null) or ('checksum_path' in d ? '(not fetched yet)'
        : fail('prov has no checksum for ${d.path}; take it from its publisher, and add it under `spec.prov.checksums`')),
      'to': d.to,
      'unpack': get(d, 'unpack', false)} for d in downloads_by_sort[sort]] for sort in downloads_by_sort}}
  programs: "${{g.name: programs_by_sort[download_sorts[g.name]] for g in members}}"
