# What all the control-plane nodes have in common.
let:
  control_plane_agent_files: >-
    ${['addons', 'admission', 'certificates', 'charts', 'cluster_settings', 'control_plane', 'etcd', 'etcd_cluster', 'etcd_image',
      'ext4', 'kops_addons', 'kops_controllers', 'kops_etcd', 'kops_kubeadm', 'kops_network', 'kops_objects', 'kops_volume',
      'kubectl', 'ledger', 'membership', 'retention', 'serving', 'snapshots', 'static_pods', 'upstream', 'volumes']}

  # Running machines follow this file. No boot configuration names another machine, so a resize outdates none.
  member_list: >-
    ${json({'formatVersion': 1,
      'clusters': {e.name: {m.name: slot_address_of[m.instanceGroup] for m in e.etcdMembers} for e in cluster.etcdClusters}})}

  # Members may come and go, but etcd knows each by its name and address.
  pinned_members: >-
    ${{'etcd ' + e.name: join(values({m.name: '${m.name} on ${g.name} in ${subnets[g.subnets[0]].id or subnets[g.subnets[0]].cidr}'
        for m in e.etcdMembers for g in slots if g.name == m.instanceGroup}), ', ') for e in cluster.etcdClusters}}
  # The cluster's objects hold addresses from these ranges, and its Secrets can be read only as they were written.
  pinned_facts: >-
    ${{'podCIDR': cluster.podCIDR, 'serviceClusterIPRange': cluster.serviceClusterIPRange, 'encryptionConfig': cluster.encryptionConfig}}
  pinned_state: ${pinned_members + pinned_facts}
