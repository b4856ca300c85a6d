# What `prov get outputs` prints on AWS; see common/outputs.yaml.
let:
  cloud_outputs:
    iam:
      roles: >-
        ${{name: {'name': task.role[name].name, 'arn': iam_arn + 'role/' + task.role[name].name} for name in own_roles}
          + {'karpenter': {'name': task.karpenter_role.name, 'arn': iam_arn + 'role/' + task.karpenter_role.name}}}
      instanceProfiles: >-
        ${{name: {'name': profile, 'arn': iam_arn + 'instance-profile/' + profile}
          for name in own_roles for profile in [task.instance_profile[name].name]}}
      serviceAccountRoles: >-
        ${{'${account_roles[key].namespace}/${account_roles[key].name}': {'name': role, 'arn': iam_arn + 'role/' + role}
          for key in account_roles for role in [task.service_account_role[key].name]}}
      oidcProviderArn: ${task.oidc_provider.id}

    network:
      vpc: {id: "${task.vpc.id}", cidr: "${task.vpc.cidr}", additionalCIDRs: "${cluster.additionalNetworkCIDRs}"}
      subnets: >-
        ${{s.name: {'id': task.subnet[s.name].id, 'zone': task.subnet[s.name].zone, 'type': s.type,
          'cidr': task.subnet[s.name].cidr, 'ipv6CIDR': task.subnet[s.name].ipv6_cidr,
          'routeTable': task.subnet[s.name].route_table} for s in cluster.subnets}}
      routeTables:
        public: ${task.public_table.id}
        private: "${{zone: task.private_table[zone].id for zone in private_zones}}"
      internetGateway: ${task.internet_gateway.id}
      egressOnlyInternetGateway: ${task.egress_gateway.id}
      natGateways: >-
        ${{zone: {'id': task.nat_gateway[zone].id, 'publicIP': task.nat_address[zone].public_ip,
            'allocationId': task.nat_address[zone].id} for zone in nat_zones}
          + {zone: {'id': gateway.id, 'allocationId': gateway.address}
            for zone in private_zones for id in [private_zones[zone].egress or ''] if starts_with(id, 'nat-')
            for gateway in [{'id': task.shared_nat_gateway[id].id, 'address': task.shared_nat_gateway[id].address}]}}
      securityGroups: >-
        ${{name: task.security_group[name].id for name in all_firewalls} + {'endpoints': task.endpoint_group.id}}
      vpcEndpoints: >-
        ${{e.name: {'id': task.vpc_endpoint[e.name].id, 'service': task.vpc_endpoint[e.name].service, 'type': e.type}
          for e in get(cluster.prov, 'vpcEndpoints', [])}}
      flowLog: {id: "${task.flow_log.id}", bucket: "${task.flow_log.bucket}", logGroup: "${task.flow_log.log_group}"}
      transitGatewayAttachments: "${{g.id: task.transit_attachment[g.id].id for g in get(cluster.prov, 'transitGateways', [])}}"
      dhcpOptions: ${task.dhcp_options.id}

    cluster:
      groups: >-
        ${{g.name: {'role': g.role, 'subnets': g.subnets, 'autoScalingGroup': task.group[g.name].name,
          'launchTemplate': task.launch_template[g.name].id, 'instanceProfile': output_profiles[g.name],
          'securityGroups': [task.security_group[firewall_of[g.name]].id] + g.additionalSecurityGroups} for g in groups}}
      loadBalancers: >-
        ${{name: {'arn': task.load_balancer[name].id, 'dnsName': task.load_balancer[name].dns_name,
          'hostedZone': task.load_balancer[name].dns_zone,
          'targetGroups': {l.name: task.target_group[l.name].id for l in listeners if l.balancer == name}} for name in balancers}}
      controlPlane: >-
        ${{g.name: {'privateIP': task.slot_interface[g.name].private_ip, 'publicIP': task.slot_address[g.name].public_ip,
          'networkInterface': task.slot_interface[g.name].id} for g in slots}}
      etcdVolumes: ${etcd_volumes}
      hostedZone: ${task.dns_zone['api'].id}
      terminationQueue: ${task.termination_queue.url}
      kmsKey: "${get(get(cluster.prov, 'kmsKey', null), 'id', task.kms_key.arn)}"

  iam_arn: "${arn}:iam::${account.id}:"
  # By their names in the manifest, so that the cluster phase's outputs need no call to IAM.
  output_profiles: "${{g.name: g.iam.profile ? g.iam.profileName : role_names[roles[g.role].name] for g in groups}}"
