# What `check` and previews say that machines with no route to the internet lack. Each cloud defines `cut_off_groups`,
# `maybe_cut_off_groups`, `cloud_lacks` and `isolation_help`.
let:
  # Machines that have a proxy send everything through it.
  offline_groups: "${cluster.egressProxy ? [] : cut_off_groups + maybe_cut_off_groups}"
  offline_slots: ${[g for g in offline_groups if g.role == 'ControlPlane']}
  offline_subnets: ${[s for s in cluster.subnets if [g for g in offline_groups if s.name in g.subnets]]}

  isolation: "${offline_groups ? isolation_findings : null}"
  isolation_findings:
    certain: ${[g.name for g in cut_off_groups]}
    possible: ${[g.name for g in maybe_cut_off_groups]}
    field: subnets
    lacks: ${cloud_lacks + [lack for lack in mirror_lacks if lack.users]}
    help: ${isolation_help}

  mirror_lacks:
    - when: ${not mirror}
      item: {what: "a mirror of files in `spec.assets.fileRepository`", users: "${file_users}"}
    - when: ${not cluster.assets.containerProxy and [g for g in offline_groups if not '*' in g.containerd.registryMirrors]}
      item:
        what: a mirror of images in `spec.assets.containerProxy`
        users: [Kubernetes's own images on registry.k8s.io, those of the addons]
    - what: a mirror of packages, named by a file asset under /etc/apt or /etc/yum.repos.d
      users: ${unique([user for g in offline_groups if not g.name in groups_with_package_mirror for user in package_users[g.name]])}
    - what: a copy inside your network
      users: >-
        ${['the addon ${a.manifest}' for a in cluster.addons if offline_slots for host in ['github.com', 'raw.githubusercontent.com']
          if starts_with(a.manifest, 'https://${host}/')]}

  program_hosts: >-
    ${unique([d.host for g in offline_groups for d in downloads_by_sort[download_sorts[g.name]]])}
  built_in_charts: ${[d for name in built_in_addons for d in built_in_addons[name] or [] if get(d, 'kind', '') == 'Chart']}
  file_users:
    - the programs on ${join(program_hosts, ' and ')}
    - {when: "${offline_slots}", item: "the addons' manifests on raw.githubusercontent.com"}
    - {when: "${offline_slots and (cluster.prov.charts or built_in_charts)}", item: helm on get.helm.sh}
    - for_each: {release: "${offline_slots ? [release for release in cluster.prov.charts] : []}"}
      item: the chart `${release}`
    - {when: "${[g for g in offline_groups if g.containerd.nvidiaGPU.enabled]}", item: "NVIDIA's toolkit on nvidia.github.io"}

  # The agent does not go on until these are installed.
  package_users: >-
    ${{g.name: (cluster.ntp.managed ? ['chrony (`ntp.managed`)'] : [])
      + ((g.updatePolicy or cluster.updatePolicy) == 'automatic' ? ['security updates (`updatePolicy: automatic`)'] : [])
      + (g.containerd.nvidiaGPU.enabled ? ['the GPU driver'] : [])
      + ['${name} (`packages`)' for name in cluster.packages + g.packages] for g in offline_groups}}
  groups_with_package_mirror: >-
    ${[g.name for g in offline_groups for a in cluster.fileAssets + g.fileAssets if g.role in (a.roles or [g.role])
      for folder in ['/etc/apt/', '/etc/yum.repos.d/', '/etc/dnf/'] if starts_with(a.path or '', folder)]}
