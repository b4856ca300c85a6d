# Names and selections that the other models share.
let:
  labels: ${cluster.cloudLabels}
  subnets: "${{s.name: s for s in cluster.subnets}}"
  # Each control-plane group is a slot: one machine, with an address and volumes that outlive it.
  slots: ${[g for g in groups if g.role == 'ControlPlane']}
  bastions: ${[g for g in groups if g.role == 'Bastion']}
  members: ${[g for g in groups if g.role != 'Bastion']}

  # `name` is kops's name for the role's resources; `key` is its key in the manifest's policies.
  roles:
    ControlPlane: {name: masters, key: master, tag: control-plane}
    Node: {name: nodes, key: node, tag: node}
    Bastion: {name: bastions, key: bastion, tag: bastion}

  # `kops` is null unless the cluster was taken over from kops. Until `migrate --finish`, kops can have it back.
  keeps_kops_machines: ${kops and kops.keepsMachines}

  api_balancer: ${cluster.api.loadBalancer}
  bastion_balancer: ${bastions and cluster.topology.bastion and cluster.topology.bastion.loadBalancer}
  # A default that was denied is left out of the cluster phase. Its firewall rules stay, since they are another phase's.
  builds_bastion_balancer: ${bastion_balancer and not 'bastion-load-balancer' in denied_defaults}
