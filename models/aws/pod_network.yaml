# What a pod network needs of AWS.
let:
  pod_network_rights: {master: [], node: []}
  pod_network_accounts: []
