# What a control-plane slot keeps when its machine is replaced.
phase: cluster

let:
  slot_address_of: "${{g.name: task.slot_address[g.name].ip for g in slots}}"
  slot_addresses: ${[slot_address_of[g.name] for g in slots]}
  public_slots: ${[g for g in slots if g.associatePublicIp]}
  # Where clients reach the API.
  balancer_addresses: "${api_balancer ? [task.balancer_address['api'].ip] : []}"
  api_addresses: ${balancer_addresses or [task.slot_public_address[g.name].ip for g in public_slots]}
  outer_address_of: "${slot_address_of + {g.name: task.slot_public_address[g.name].ip for g in public_slots}}"

tasks:
  slot_address:
    kind: gce.address
    for_each: {group: "${slots}"}
    spec:
      name: ${slug('slot/${group.name}/${cluster.name}', 63)}
      subnet: ${task.subnet[group.subnets[0]].id}
      labels: ${all_labels}

  slot_public_address:
    kind: gce.address
    for_each: {group: "${public_slots}"}
    spec:
      name: ${slug('public/${group.name}/${cluster.name}', 63)}
      labels: ${all_labels}

  etcd_volume:
    kind: gce.disk
    for_each: {etcd: "${cluster.etcdClusters}", member: "${etcd.etcdMembers}"}
    help: "`volumeSize` of the member `${member.name}` in the etcd cluster `${etcd.name}`"
    spec:
      zone: ${[g.zones[0] for g in slots if g.name == member.instanceGroup][0]}
      name: ${slug('etcd/${etcd.name}/${member.name}/${cluster.name}', 63)}
      size: ${member.volumeSize}
      disk_type: ${member.volumeType}
      kms_key: ${member.kmsKeyId or etcd_volume_key}
      labels: ${all_labels}

  # It is beside the join token, since every machine may read there.
  member_list:
    kind: gce.managed_file
    after: [state_folder]
    spec:
      bucket: ${bucket}
      folder: ${folder}state/join/members/
      path: etcd.json
      text: ${member_list}
      readers: ${values(accounts)}
      kms_key: ${file_key}
