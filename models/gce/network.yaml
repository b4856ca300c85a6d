phase: network

let:
  network_project: "${'/' in (cluster.networkID or '') ? split(cluster.networkID, '/')[0] : project}"
  network_name: "${cluster.networkID ? last(split(cluster.networkID, '/')) : slug('prov/${cluster.name}', 63)}"
  subnet_names: "${{s.name: s.id or slug('prov/${s.name}/${cluster.name}', 63) for s in cluster.subnets}}"
  # Where the cloud controller puts internal load balancers.
  subnet_name: ${subnet_names[slots[0].subnets[0]]}
  flow_logs: ${get(cluster.prov, 'flowLogs', null)}
  # The subnets of prov's own that have machines with no public address.
  nat_subnets: >-
    ${[s.name for s in cluster.subnets if not s.id and s.egress != 'External'
      and (s.type == 'Private' or [g for g in groups if s.name in g.subnets and not g.associatePublicIp])]}

tasks:
  network:
    kind: gce.network
    existing: "${cluster.networkID ? 'projects/${network_project}/global/networks/${network_name}' : null}"
    help: check `networkID`; one in a host project is written HOST-PROJECT/NAME
    spec:
      project: ${network_project}
      name: ${network_name}

  subnet:
    kind: gce.subnet
    for_each: {subnet: "${cluster.subnets}"}
    existing: "${subnet.id ? 'projects/${network_project}/regions/${cluster.region}/subnetworks/${subnet.id}' : null}"
    help: it must be in ${cluster.region}, in the network that `networkID` names
    spec:
      project: ${network_project}
      region: ${cluster.region}
      name: ${subnet_names[subnet.name]}
      network: ${task.network.id}
      cidr: ${subnet.cidr}
      # A shared subnet is checked for what the manifest asks of it.
      private_google_access: "${subnet.id and not get(cluster.prov, 'vpcEndpoints', []) ? null : true}"
      flow_logs: "${flow_logs ? true : null}"
      flow_log_interval: "${flow_logs and not subnet.id ? flow_logs.interval : null}"

  router:
    kind: gce.router
    when: ${nat_subnets}
    spec:
      project: ${network_project}
      name: ${slug('nat/${cluster.name}', 63)}
      network: ${task.network.id}
      nat_subnets: ${[task.subnet[name].id for name in nat_subnets]}
