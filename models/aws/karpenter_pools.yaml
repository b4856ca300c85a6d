# An EC2NodeClass and a NodePool for each group with `manager: Karpenter`. The control plane applies them as an addon.
phase: cluster

let:
  karpenter_groups: ${[g for g in groups if g.manager == 'Karpenter']}
  # Each instance has its group's as a tag, by which `get instances` tells that Karpenter has yet to replace it.
  node_pool_stamps: "${{g.name: sha256('${task.image[g.name].id} ${user_data[g.name]}', 12) for g in karpenter_groups}}"

  # Karpenter adds the cluster's ownership tag itself, and refuses any tag like it.
  node_class_tags: >-
    ${{g.name: {key: group_tags[g.name][key] for key in group_tags[g.name] if not starts_with(key, 'kubernetes.io/cluster')}
      + {'KubernetesCluster': cluster.name, 'KubernetesVersion': cluster.kubernetesVersion, 'prov/config': node_pool_stamps[g.name]}
      for g in karpenter_groups}}

  # Karpenter only reads these, to work out how many pods fit. Unless told otherwise, it takes the number of pods from
  # the IP addresses that an instance type can have, and knows nothing of prefixes.
  node_class_kubelet: >-
    ${{g.name: (pods_use_vpc_addresses and not pod_addressing.prefixes ? {} : {'maxPods': 110})
      + {key: given[key] for key in ['maxPods', 'podsPerCore', 'kubeReserved', 'systemReserved'] if key in given}
      + {'evictionHard': {signal: given.evictionHard[signal] for signal in ['memory.available', 'nodefs.available']
        if signal in get(given, 'evictionHard', {})}}
      for g in karpenter_groups for given in [merge([pod_network_kubelet[g.name], cluster.kubelet, g.kubelet])]}}

  node_class_disks: >-
    ${{g.name: [{'deviceName': task.image[g.name].root_device, 'rootVolume': true, 'ebs': {
        'volumeSize': '${g.rootVolumeSize}Gi', 'volumeType': g.rootVolumeType, 'iops': g.rootVolumeIops,
        'throughput': g.rootVolumeThroughput, 'encrypted': g.rootVolumeEncryption,
        'kmsKeyID': g.rootVolumeEncryptionKey or (g.rootVolumeEncryption ? root_volume_key : null), 'deleteOnTermination': true}}]
      + [{'deviceName': v.device, 'ebs': {
        'volumeSize': '${v.size}Gi', 'volumeType': v.type, 'iops': v.iops, 'throughput': v.throughput,
        'encrypted': v.encrypted, 'kmsKeyID': v.key or (v.encrypted ? root_volume_key : null),
        'deleteOnTermination': v.deleteOnTermination}} for v in g.volumes]
      for g in karpenter_groups}}

  # How many outdated nodes Karpenter may replace at a time. With null, its own default of 10% holds.
  drift_budgets: >-
    ${{g.name: g.rollingUpdate.drainAndTerminate == false ? '0'
      : g.rollingUpdate.maxUnavailable in ['0', '0%'] ? null : g.rollingUpdate.maxUnavailable for g in karpenter_groups}}

  node_pool_documents:
    - for_each: {group: "${karpenter_groups}"}
      item:
        apiVersion: karpenter.k8s.aws/v1
        kind: EC2NodeClass
        metadata: {name: "${group.name}"}
        spec:
          # With this family, Karpenter leaves the user data as it is.
          amiFamily: Custom
          amiSelectorTerms: [{id: "${task.image[group.name].id}"}]
          userData: ${user_data[group.name]}
          instanceProfile: ${group_profiles[group.name]}
          subnetSelectorTerms: "${[{'id': task.subnet[name].id} for name in group.subnets]}"
          securityGroupSelectorTerms: "${[{'id': id} for id in group_firewalls[group.name]]}"
          associatePublicIPAddress: ${group.associatePublicIp}
          blockDeviceMappings: >-
            ${[disk + {'ebs': {key: disk.ebs[key] for key in disk.ebs if disk.ebs[key] != null}} for disk in node_class_disks[group.name]]}
          detailedMonitoring: ${group.detailedInstanceMonitoring}
          metadataOptions: ${group.instanceMetadata}
          kubelet: ${node_class_kubelet[group.name]}
          tags: ${node_class_tags[group.name]}
    - for_each: {group: "${karpenter_groups}"}
      item:
        apiVersion: karpenter.sh/v1
        kind: NodePool
        metadata: {name: "${group.name}"}
        spec: >-
          ${{'template': node_pool_templates[group.name]}
            + (group.minSize != null ? {'replicas': group.minSize} : {})
            + (group.maxSize != null ? {'limits': {'nodes': '${group.maxSize}'}} : {})
            + (drift_budgets[group.name] ? {'disruption': {'consolidateAfter': '0s', 'budgets': [
              {'nodes': '10%', 'reasons': ['Empty', 'Underutilized']}, {'nodes': drift_budgets[group.name], 'reasons': ['Drifted']}]}} : {})}

  # Cilium taints a node until its agent runs there. Karpenter would take that for a lasting taint, and start another node.
  startup_taints:
    - when: ${cilium != null}
      item: {key: node.cilium.io/agent-not-ready, effect: NoSchedule}
  # Karpenter chooses a pool for a pod by these labels and taints. The kubelet and the control plane set the same ones.
  node_pool_templates: >-
    ${{g.name: {
      'metadata': {'labels': {'node-role.kubernetes.io/node': '', 'kops.k8s.io/instancegroup': g.name} + g.nodeLabels},
      'spec': {
        'nodeClassRef': {'group': 'karpenter.k8s.aws', 'kind': 'EC2NodeClass', 'name': g.name},
        'requirements': g.nodePool.requirements,
        'taints': [{key: taint[key] for key in taint if taint[key]} for taint in taints[g.name] if taint.key != 'karpenter.sh/unregistered'],
        'startupTaints': startup_taints}
        + (g.maxInstanceLifetime ? {'expireAfter': g.maxInstanceLifetimeSeconds == 0 ? 'Never' : '${g.maxInstanceLifetimeSeconds}s'} : {})}
      for g in karpenter_groups}}

tasks:
  # It belongs to the cluster phase and not to the addons, since it decides what instances run.
  node_pool:
    kind: aws.node_pool
    for_each: {group: "${karpenter_groups}"}
    # Karpenter may start instances at once, so their ways in and out must be there.
    after: [bucket, public_routes, private_routes, vpc_endpoint, dhcp_association, rules]
    spec:
      bucket: ${bucket}
      folder: ${folder}channel/
      name: ${group.name}
      text: ${join([yaml(document) for document in node_pool_documents if document.metadata.name == group.name], '---' + newline)}
      kms_key: ${file_key}
      sse_s3: ${sse_s3}
