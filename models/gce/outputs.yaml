# What `prov get outputs` prints on Compute Engine; see common/outputs.yaml.
let:
  cloud_outputs:
    iam:
      serviceAccounts: ${accounts}

    network:
      vpc: {id: "${task.network.id}", name: "${task.network.name}", project: "${network_project}"}
      subnets: >-
        ${{s.name: {'id': task.subnet[s.name].id, 'name': task.subnet[s.name].name, 'region': cluster.region, 'type': s.type,
          'cidr': task.subnet[s.name].cidr} for s in cluster.subnets}}
      router: {id: "${task.router.id}", name: "${task.router.name}"}
      firewallRules: "${{rule.name: task.firewall[rule.name].name for rule in rules}}"
      networkTags: "${{role: role_tags[role] for g in groups for role in [roles[g.role].name]}}"

    cluster:
      groups: >-
        ${{g.name: {'role': g.role, 'subnets': g.subnets, 'instanceTemplate': task.template[g.name].id,
          'instanceGroups': {zone: task.group[zone + '/' + g.name].id for zone in g.zones}} for g in groups}}
      loadBalancers: >-
        ${{b.name: {'ip': task.balancer_address[b.name].ip, 'forwardingRule': task.forwarding_rule[b.name].id,
          'backendService': task.backend_service[b.name].id} for b in balancers}}
      controlPlane: >-
        ${{g.name: {'privateIP': task.slot_address[g.name].ip, 'publicIP': task.slot_public_address[g.name].ip} for g in slots}}
      etcdVolumes: "${{key: task.etcd_volume[key].id for key in etcd_volumes}}"
      hostedZone: ${task.dns_zone['api'].id}
      kmsKey: "${get(get(cluster.prov, 'kmsKey', null), 'id', task.kms_key.id)}"
