# What Karpenter may do. It changes only what has both the cluster's ownership tag and its own, so it cannot touch an
# Auto Scaling group's instances. It makes no instance profiles.
let:
  as_karpenters: "${as_owned + {'StringLike': {'aws:RequestTag/karpenter.sh/nodepool': '*'}}}"
  on_karpenters: "${on_owned + {'StringLike': {'aws:ResourceTag/karpenter.sh/nodepool': '*'}}}"
  # These are the only roles that it can give to an instance. A role's ARN holds its path, which prov does not read.
  karpenter_passed_roles: >-
    ${['${arn}:iam::${account.id}:role/${task.role[name].name}' for name in ['nodes'] if name in own_roles]
      + ['${arn}:iam::${account.id}:role/${path}${task.shared_profile[g.name].role}'
        for g in karpenter_groups if g.iam.profile for path in ['', '*/']]}

  karpenter_rights:
    - Effect: Allow
      Action:
        - ec2:DescribeCapacityReservations
        - ec2:DescribeImages
        - ec2:DescribeInstanceStatus
        - ec2:DescribeInstanceTypeOfferings
        - ec2:DescribeInstanceTypes
        - ec2:DescribeInstances
        - ec2:DescribeLaunchTemplates
        - ec2:DescribePlacementGroups
        - ec2:DescribeSecurityGroups
        - ec2:DescribeSpotPriceHistory
        - ec2:DescribeSubnets
        # It looks for profiles of its own whenever an EC2NodeClass is deleted.
        - iam:GetInstanceProfile
        - iam:ListInstanceProfiles
        - pricing:GetProducts
      Resource: "*"
    # For EC2NodeClasses of your own that name a public image by its parameter.
    - {Effect: Allow, Action: "ssm:GetParameter", Resource: "${arn}:ssm:*::parameter/aws/service/*"}
    # What a launch only refers to. The control plane's security group would open the way to etcd's ports.
    - Effect: Allow
      Action: [ec2:CreateFleet, ec2:RunInstances]
      Resource: >-
        ${['${arn}:ec2:*:*:${sort}/*'
          for sort in ['capacity-reservation', 'image', 'placement-group', 'security-group', 'snapshot', 'subnet']]}
      Condition: {StringNotEquals: {"aws:ResourceTag/prov/task": security_group/masters}}
    # What a launch makes.
    - Effect: Allow
      Action: [ec2:CreateFleet, ec2:CreateLaunchTemplate, ec2:RunInstances]
      Resource: "*"
      Condition: ${as_karpenters}
    - Effect: Allow
      Action: [ec2:CreateFleet, ec2:DeleteLaunchTemplate, ec2:RunInstances, ec2:TerminateInstances]
      Resource: "*"
      Condition: ${on_karpenters}
    - Effect: Allow
      Action: ec2:CreateTags
      Resource: "*"
      Condition: {StringEquals: {"ec2:CreateAction": [CreateFleet, CreateLaunchTemplate, RunInstances]}}
    # A node is admitted and labelled by its instance's tags, so only these may change after the launch.
    - Effect: Allow
      Action: ec2:CreateTags
      Resource: ${ec2_arn}:instance/*
      Condition: >-
        ${on_karpenters + {'ForAllValues:StringEquals': {'aws:TagKeys': ['Name', 'eks:eks-cluster-name', 'karpenter.sh/nodeclaim']}}}
    - when: ${karpenter_passed_roles}
      item:
        Effect: Allow
        Action: iam:PassRole
        Resource: ${karpenter_passed_roles}
        Condition: {StringLike: {"iam:PassedToService": "ec2.amazonaws.com*"}}
    # EC2 encrypts a volume with the caller's permissions, and the account's default key may be one of its own.
    - Effect: Allow
      Action: [kms:CreateGrant, kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncrypt*]
      Resource: "*"
      Condition: {StringEquals: {"kms:ViaService": "ec2.${cluster.region}.amazonaws.com"}}
    # An account gets this role with its first spot instance.
    - when: ${[g for g in karpenter_groups if g.nodePool.usesSpot]}
      item:
        Effect: Allow
        Action: iam:CreateServiceLinkedRole
        Resource: "*"
        Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
