# Karpenter, which starts the instances of the groups with `manager: Karpenter`.
let:
  karpenter_addons: {}
  karpenter_accounts: []
