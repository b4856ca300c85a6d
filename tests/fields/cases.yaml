# A key is one or more patterns for the paths of fields, with spaces between them.

# The fields that no preview shows, each with why.
unseen:
  "*.rollingUpdate.* InstanceGroup.prov.strategy": Only a roll reads it, and it changes nothing in the cloud.
  "Cluster.prov.controller.* Cluster.prov.roles.* Cluster.prov.lifecycles Cluster.prov.revisionsToKeep": It steers prov's own runs.
  Cluster.prov.deletionProtection: It steers prov's own runs.
  "*.prov.sensitive Cluster.prov.strictDrift Cluster.prov.driftExceptions*": It steers what a preview shows.
  "Cluster.target.terraform.*": It is only written into Terraform's files.
  Cluster.prov.base: It brings in other fields, whose changes are shown.
  "*.prov.fromStacks": It fills in other fields, whose changes are shown.
  Cluster.prov.charts.web.apiVersions: Only the check of a chart reads it.
  "Cluster.cloudProvider Cluster.project": Another one is another cluster.
  "Cluster.etcdClusters.0.backups.backupStore Cluster.kubeDNS.serverIP": Only the value that prov uses anyway has no warning or error.
  "Cluster.networking.calico.majorVersion Cluster.networking.kindnet.*dminNetworkPolicies": Only its default is accepted.
  "Cluster.networking.cilium.etcdManaged Cluster.networking.cilium.identityAllocationMode": Only its default is accepted.
  "Cluster.api.loadBalancer.class Cluster.karpenter.logEncoding": Only its default is accepted.
  "InstanceGroup.containerd.nvidiaGPU.dcgmExporter.* InstanceGroup.containerd.nvidiaGPU.image": Only the Cluster's is accepted.
  Cluster.etcdClusters.0.etcdMembers.0.encryptedVolume: With false, a volume that exists stays as it is.

# What every scene starts from: the Cluster's spec, and each group's.
manifests:
  Cluster:
    kubernetesVersion: 1.34.10
    api: {dns: {}}
    topology: {dns: {type: None}}
    kubernetesApiAccess: [198.51.100.0/24]
    sshAccess: [203.0.113.0/24]
    networkCIDR: 10.0.0.0/16
    subnets: [{name: main, zone: us-east-1a, type: Public, cidr: 10.0.1.0/24}]
    etcdClusters: [{name: main, etcdMembers: [{name: a, instanceGroup: control}]}]
  control: {role: ControlPlane, subnets: [main]}
  nodes: {role: Node, minSize: 1, maxSize: 2, subnets: [main]}

# The clusters that are applied, as what each sets.
scenes:
  plain:
    Cluster.nodeTerminationHandler: {enabled: false}
    Cluster.fileAssets: [{name: first, content: one}]
    Cluster.hooks: [{name: first, manifest: ExecStart=/bin/true}]
    InstanceGroup.fileAssets: [{name: second, content: two}]
    InstanceGroup.hooks: [{name: second, manifest: ExecStart=/bin/true}]
    InstanceGroup.additionalUserData: [{name: a.sh, type: text/x-shellscript, content: echo}]
    InstanceGroup.volumes: [{device: /dev/xvdd, size: 50}]
    InstanceGroup.volumeMounts: [{device: /dev/nvme1n1, path: /data}]
  scaling:
    InstanceGroup.machineType: g4dn.xlarge
    Cluster.containerd: {nvidiaGPU: {enabled: true}}
    Cluster.egressProxy: {httpProxy: {host: proxy.example.com, port: 3128}}
    Cluster.warmPool: {minSize: 1}
  mixed:
    InstanceGroup.mixedInstancesPolicy: {instanceRequirements: {cpu: {min: 2}, memory: {min: 4Gi}}}
  addons:
    Cluster.serviceAccountIssuerDiscovery: {discoveryStore: "s3://discovery/test", enableAWSOIDCProvider: true}
    Cluster.iam:
      useServiceAccountExternalPermissions: true
      serviceAccountExternalPermissions:
        - {name: reader, namespace: default, aws: {inlinePolicy: '[{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]'}}
    Cluster.authentication: {aws: {backendMode: CRD, identityMappings: [{arn: "arn:aws:iam::123456789012:role/a", username: a}]}}
    Cluster.awsLoadBalancerController: {enabled: true}
    Cluster.certManager: {enabled: true}
    Cluster.clusterAutoscaler: {enabled: true, expander: priority}
    Cluster.kubeDNS: {nodeLocalDNS: {enabled: true}}
    Cluster.metricsServer: {enabled: true}
    Cluster.nodeProblemDetector: {enabled: true}
    Cluster.podIdentityWebhook: {enabled: true}
    Cluster.snapshotController: {enabled: true}
    Cluster.prov.charts.web:
      {repository: "oci://charts.example.com", chart: hello, version: 1.0.0, checksum: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855}
  karpenter:
    Cluster.karpenter: {enabled: true}
  network:
    Cluster.networkID: THE-VPC
    Cluster.externalDns: {provider: external-dns}
    Cluster.api: {loadBalancer: {type: Public}}
    Cluster.topology: {dns: {type: Public}, bastion: {}}
    Cluster.subnets:
      - {name: spare, zone: us-east-1a, type: Private, cidr: 10.0.3.0/24}
      - {name: main, zone: us-east-1a, type: Private, cidr: 10.0.1.0/24}
      - {name: utility, zone: us-east-1a, type: Utility, cidr: 10.0.2.0/24}
    bastions.role: Bastion
    bastions.subnets: [utility]
  amazonvpc: {Cluster.networking: {amazonvpc: {env: [{name: WARM_IP_TARGET, value: "1"}]}}}
  calico: {Cluster.networking: {calico: {typhaReplicas: 1}}}
  cilium: {Cluster.networking: {cilium: {hubble: {}, ingress: {}, gatewayAPI: {}}}}
  kindnet: {Cluster.networking: {kindnet: {}}}
  gce:
    Cluster.cloudProvider: gce
    Cluster.project: testproject
    Cluster.networkCIDR: null
    Cluster.api: {loadBalancer: {type: Public}}
    Cluster.subnets: [{name: main, region: us-east1, type: Private, cidr: 10.0.1.0/24}]
    control.zones: [us-east1-b]
    nodes.zones: [us-east1-b]
    nodes.machineType: n1-standard-4
    nodes.guestAccelerators: [{acceleratorType: nvidia-tesla-t4, acceleratorCount: 1}]

# A later case is laid over an earlier one. With none, a field gets a value of its type in the scene `plain`.
#   to       the new value
#   with     other fields that the change needs
#   group    the instance group that is changed; `nodes` by default
#   says     the setting that it becomes, where the preview has neither the field's name nor its value
#   refused  words of the error, for a field that cannot change
fields:
  ? >-
    Cluster.authentication.* Cluster.awsLoadBalancerController.* Cluster.certManager.* Cluster.clusterAutoscaler.*
    Cluster.kubeDNS.nodeLocalDNS.* Cluster.metricsServer.* Cluster.nodeProblemDetector.*
    Cluster.nodeTerminationHandler.* Cluster.podIdentityWebhook.* Cluster.snapshotController.* Cluster.prov.charts.*
    Cluster.iam.*erviceAccount* Cluster.serviceAccountIssuerDiscovery.* InstanceGroup.autoscale*
  : {scene: addons}
  "Cluster.karpenter.* InstanceGroup.manager": {scene: karpenter}
  "*.nvidiaGPU.* *.warmPool.* Cluster.egressProxy.*": {scene: scaling}
  "InstanceGroup.mixedInstancesPolicy.*": {scene: mixed}
  ? >-
    Cluster.api.* Cluster.topology.* Cluster.subnets.* Cluster.dnsZone Cluster.master*Name Cluster.networkID
    Cluster.DisableSubnetTags Cluster.externalDns.* InstanceGroup.subnets InstanceGroup.*ecurityGroup*
  : {scene: network}
  "Cluster.networking.amazonvpc.*": {scene: amazonvpc}
  "Cluster.networking.calico.*": {scene: calico}
  "Cluster.networking.cilium.*": {scene: cilium}
  "Cluster.networking.kindnet.*": {scene: kindnet}
  ? >-
    Cluster.cloudConfig.gc* Cluster.subnets.0.region InstanceGroup.gcpProvisioningModel InstanceGroup.guestAccelerators.*
    InstanceGroup.zones
  : {scene: gce}

  # The network and the API
  Cluster.DisableSubnetTags: {to: true, says: kubernetes.io/role/elb}
  Cluster.additionalNetworkCIDRs: {to: [10.77.0.0/16]}
  Cluster.api.dns: {to: {}, with: {Cluster.api.loadBalancer: null}, says: delete load_balancer/api}
  Cluster.api.loadBalancer.accessLog.bucketPrefix: {with: {Cluster.api.loadBalancer.accessLog.bucket: logs}}
  "*.additionalSecurityGroups": {to: [THE-GROUP]}
  "*.securityGroupOverride": {to: THE-GROUP}
  Cluster.api.loadBalancer.crossZoneLoadBalancing: {says: cross_zone}
  Cluster.api.loadBalancer.sslCertificate: {to: "arn:aws:acm:us-east-1:123456789012:certificate/planted"}
  Cluster.api.loadBalancer.sslPolicy:
    {to: ELBSecurityPolicy-TLS13-1-3-2021-06, with: {Cluster.api.loadBalancer.sslCertificate: "arn:aws:acm:us-east-1:123456789012:certificate/a"}}
  Cluster.api.loadBalancer.subnets.0.allocationId: {to: THE-ALLOCATION, with: {Cluster.api.loadBalancer.subnets.0.name: utility}, refused: subnet or address}
  Cluster.api.loadBalancer.subnets.0.name: {to: other, with: {Cluster.subnets.0: {name: other, zone: us-east-1a, type: Utility, cidr: 10.0.4.0/24}}, refused: subnet or address}
  Cluster.api.loadBalancer.subnets.0.privateIPv4Address:
    {to: 10.0.1.77, with: {Cluster.api.loadBalancer.subnets.0.name: main, Cluster.api.loadBalancer.type: Internal}}
  "*.loadBalancer.type": {to: Internal}
  Cluster.dnsZone: {to: example.com, says: zone}
  Cluster.masterInternalName: {to: planted.test.example.com}
  Cluster.masterPublicName: {to: planted.test.example.com}
  Cluster.topology.bastion.bastionPublicName: {to: planted.test.example.com}
  Cluster.topology.dns.type: {to: None, says: delete dns_record}
  "Cluster.kubernetesApiAccess Cluster.sshAccess Cluster.nodePortAccess": {to: [192.0.2.0/24]}
  Cluster.networkCIDR: {to: 10.0.0.0/17, refused: cidr}
  Cluster.networkID: {to: vpc-0123456789abcdef0, refused: vpc-0123456789abcdef0}
  Cluster.nonMasqueradeCIDR: {to: 172.16.0.0/12, refused: podCIDR}
  Cluster.podCIDR: {to: 100.112.0.0/12, refused: podCIDR}
  Cluster.serviceClusterIPRange: {to: 100.64.0.0/16, refused: serviceClusterIPRange}
  Cluster.subnets.0.additionalRoutes.0.*: {with: {Cluster.subnets.0.additionalRoutes: [{cidr: 192.0.2.0/24, target: pcx-0123456789abcdef0}]}}
  Cluster.subnets.0.additionalRoutes.0.cidr: {to: 10.77.0.0/16}
  Cluster.subnets.0.additionalRoutes.0.target: {to: tgw-0123456789abcdef0}
  Cluster.subnets.0.cidr: {to: 10.0.77.0/24}
  Cluster.subnets.0.egress: {to: tgw-0123456789abcdef0, with: {Cluster.subnets.1.egress: tgw-0123456789abcdef0}}
  Cluster.subnets.0.id: {to: THE-SUBNET, with: {Cluster.subnets.0.cidr: null}}
  Cluster.subnets.0.ipv6CIDR: {scene: plain, to: "/64#7", says: ipv6}
  Cluster.subnets.0.publicIP: {to: THE-ADDRESS, with: {Cluster.subnets.1.publicIP: THE-ADDRESS}, says: nat_gateway}
  Cluster.subnets.0.region: {to: us-west1, refused: us-west1}
  Cluster.subnets.0.type: {to: Public, says: route_table}
  Cluster.subnets.0.zone: {to: us-east-1b, with: {Cluster.subnets.0.type: Utility}}
  Cluster.prov.vpcEndpoints.0.*: {with: {Cluster.prov.vpcEndpoints: [{service: sts}]}}
  Cluster.prov.vpcEndpoints.0.service: {to: sqs}
  Cluster.prov.vpcEndpoints.0.serviceName: {to: com.amazonaws.us-east-1.sqs, with: {}}
  Cluster.prov.vpcEndpoints.0.type: {to: Interface, with: {Cluster.prov.vpcEndpoints: [{service: s3}]}}
  Cluster.prov.vpcEndpoints.0.policy: {to: '{"Statement": [{"Action": "sts:Planted"}]}', says: "sts:Planted"}
  Cluster.prov.vpcEndpoints.0.subnets Cluster.prov.transitGateways.0.subnets: {to: [main]}
  Cluster.prov.vpcEndpoints.0.securityGroups: {to: [THE-GROUP]}
  Cluster.prov.flowLogs.*: {with: {Cluster.prov.flowLogs: {bucket: discovery}}}
  Cluster.prov.flowLogs.logGroup: {with: {Cluster.prov.flowLogs: {role: "arn:aws:iam::123456789012:role/logs"}}}
  Cluster.prov.flowLogs.role: {to: "arn:aws:iam::123456789012:role/planted", with: {Cluster.prov.flowLogs: {logGroup: vpc}}}
  Cluster.prov.flowLogs.format: {to: "${planted}"}
  Cluster.prov.flowLogs.interval: {to: 1m, says: "interval: 60"}
  Cluster.prov.natGatewayZone:
    to: us-east-1b
    with:
      Cluster.subnets:
        - {name: main, zone: us-east-1a, type: Private, cidr: 10.0.1.0/24}
        - {name: utility, zone: us-east-1b, type: Utility, cidr: 10.0.2.0/24}
    says: nat_gateway/us-east-1b
  Cluster.prov.transitGateways.0.*: {with: {Cluster.prov.transitGateways: [{id: tgw-0123456789abcdef0}]}}
  Cluster.prov.transitGateways.0.id: {to: tgw-0123456789abcdef7}
  Cluster.prov.dhcpOptions.*Servers: {to: [10.0.0.77]}
  InstanceGroup.subnets: {to: [spare], says: "subnets:"}

  # IAM
  Cluster.additionalPolicies: {to: {node: '[{"Effect": "Allow", "Action": "sqs:Planted", "Resource": "*"}]'}, says: "sqs:Planted"}
  Cluster.externalPolicies: {to: {node: ["arn:aws:iam::123456789012:policy/planted"]}}
  Cluster.iam.allowContainerRegistry: {to: true, says: "ecr:"}
  Cluster.iam.permissionsBoundary: {to: "arn:aws:iam::123456789012:policy/planted"}
  "*.aws.inlinePolicy": {to: '[{"Effect": "Allow", "Action": "sqs:Planted", "Resource": "*"}]', says: "sqs:Planted"}
  "*.aws.policyARNs": {to: ["arn:aws:iam::123456789012:policy/planted"], with: {Cluster.iam.serviceAccountExternalPermissions.0.aws.inlinePolicy: null}}
  Cluster.iam.useServiceAccountExternalPermissions: {to: false, says: role/masters}
  Cluster.serviceAccountIssuerDiscovery.discoveryStore: {to: "s3://discovery/planted", says: /planted}
  Cluster.serviceAccountIssuerDiscovery.enableAWSOIDCProvider: {to: false, with: {Cluster.iam: {}, Cluster.podIdentityWebhook: {}}, says: oidc_provider}
  InstanceGroup.iam.profile: {to: "arn:aws:iam::123456789012:instance-profile/planted", says: "-> planted"}

  # etcd, keys and storage
  Cluster.configBase: {to: "s3://planted/clusters", says: planted}
  Cluster.encryptionConfig: {to: true, refused: encryptionConfig}
  Cluster.etcdClusters.0.name: {to: events, refused: main}
  Cluster.etcdClusters.0.etcdMembers.0.name: {refused: etcd main}
  Cluster.etcdClusters.0.etcdMembers.0.instanceGroup: {to: nodes, refused: instanceGroup}
  "*.kmsKeyId *.rootVolumeEncryptionKey *.volumes.0.key": {to: "arn:aws:kms:us-east-1:123456789012:key/planted"}
  "*olumeIops *.volumes.0.iops": {to: 3077}
  "*olumeType *.volumes.0.type": {to: gp2}
  Cluster.etcdClusters.0.manager.backupInterval: {to: 77m, says: "everyMinutes: 15 -> 77"}
  Cluster.prov.encryption.ageRecipients: {to: [age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]}
  "Cluster.prov.kmsKey.*": {with: {Cluster.prov.kmsKey: {etcdVolumes: false}}}
  Cluster.prov.kmsKey.id: {to: "arn:aws:kms:us-east-1:123456789012:key/planted"}
  Cluster.prov.kmsKey.alias: {to: alias/planted}
  Cluster.prov.kmsKey.deletionWindowDays: {to: 17, says: "deletion_window: 17"}
  Cluster.prov.kmsKey.etcdVolumes: {to: true, says: replace etcd_volume/main/a}
  Cluster.prov.kmsKey.rootVolumes:
    {to: true, with: {Cluster.prov.kmsKey: {etcdVolumes: false, rootVolumes: false}}, says: "disks[/dev/sda1].kms_key"}
  Cluster.prov.kmsKey.bucket: {to: true, with: {Cluster.prov.kmsKey: {etcdVolumes: false, bucket: false}}, says: update bucket}
  "Cluster.prov.kmsKey.policy Cluster.prov.bucket.policy":
    {to: '[{"Effect": "Allow", "Principal": {"Service": "planted.amazonaws.com"}, "Action": "*"}]', says: planted.amazonaws.com}
  Cluster.sshKeyName: {says: "-> planted"}
  SSHCredential.publicKey:
    {to: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g test, says: key_pair}

  # Kubernetes's components
  Cluster.kubernetesVersion: {to: 1.35.7}
  Cluster.additionalSans: {to: [planted.example.com]}
  "*ubelet.clusterDNS": {to: 100.64.0.77}
  "*ubelet.evictionHard *ubelet.evictionMinimumReclaim": {to: memory.available<77Mi}
  "*ubelet.evictionSoftGracePeriod": {to: memory.available=77s}
  Cluster.kubelet.evictionSoft: {to: memory.available<77Mi, says: "77Mi", with: {Cluster.kubelet.evictionSoftGracePeriod: memory.available=1m}}
  Cluster.masterKubelet.evictionSoft: {to: memory.available<77Mi, says: "77Mi", with: {Cluster.masterKubelet.evictionSoftGracePeriod: memory.available=1m}}
  InstanceGroup.kubelet.evictionSoft: {to: memory.available<77Mi, says: "77Mi", with: {InstanceGroup.kubelet.evictionSoftGracePeriod: memory.available=1m}}
  "*ubelet.shutdownGracePeriodCriticalPods": {to: 7s}
  Cluster.kubeAPIServer.anonymousAuth: {to: true, says: --authentication-config}
  Cluster.kubeAPIServer.enableContentionProfiling: {says: --contention-profiling}
  "*.enableProfiling": {says: --profiling}
  "Cluster.kubeAPIServer.goawayChance Cluster.clusterAutoscaler.scaleDownUtilizationThreshold": {to: "0.017"}
  "Cluster.kubeAPIServer.oidc*": {with: {Cluster.kubeAPIServer: {oidcIssuerURL: "https://id.example.com", oidcClientID: first}}}
  Cluster.kubeAPIServer.oidcIssuerURL: {to: "https://planted.example.com"}
  Cluster.kubeAPIServer.oidcRequiredClaim: {to: [planted=yes]}
  Cluster.kubeAPIServer.serviceNodePortRange: {to: 30077-32000}
  Cluster.kubeAPIServer.serviceAccountIssuer: {to: "https://planted.example.com"}
  Cluster.kubeControllerManager.nodeCIDRMaskSize: {to: 23}
  Cluster.kubeProxy.enabled: {to: false, with: {Cluster.networking.calico.bpfEnabled: true}, says: "- kube-proxy"}

  # The machines
  "*.containerd.configAdditions": {to: {debug.format: planted}}
  "*.containerd.configOverride": {to: "version = 2\nroot = \"/planted\"\n", says: /planted}
  "*.containerd.nri.enabled": {to: false}
  "*.containerd.nri.plugin*": {to: 47s}
  "*.containerd.registryMirrors": {to: {docker.io: ["https://planted.example.com"]}}
  "*.containerd.root *.containerd.state *.fileAssets.0.path *.volumeMounts.0.path": {to: /srv/planted}
  "*.containerd.runc.version": {to: 1.3.5}
  "*.containerd.version": {to: 2.1.7}
  "*.containerd.selinuxEnabled": {says: enable_selinux}
  "*.nvidiaGPU.enabled": {to: false, says: nvidia}
  "*.fileAssets.0.isBase64": {to: true, says: "encoding: (none) -> b64", with: {Cluster.fileAssets.0.content: b25l, InstanceGroup.fileAssets.0.content: dHdv}}
  "*.fileAssets.0.mode": {to: "0600"}
  Cluster.fileAssets.0.roles: {to: [Node], says: "/srv/kubernetes/assets/first:"}
  InstanceGroup.fileAssets.0.roles: {to: [ControlPlane], says: "/srv/kubernetes/assets/second:"}
  Cluster.hooks.0.roles: {to: [Node], says: "first.service: removed"}
  InstanceGroup.hooks.0.roles: {to: [ControlPlane], says: "second.service: removed"}
  "*.hooks.0.useRawManifest": {to: true, says: "- [Service]"}
  "Cluster.hooks.0.execContainer.*": {with: {Cluster.hooks: [{name: first, execContainer: {image: busybox}}]}}
  "InstanceGroup.hooks.0.execContainer.*": {with: {InstanceGroup.hooks: [{name: second, execContainer: {image: busybox}}]}}
  "*.sysctlParameters": {to: [vm.planted=1], says: "vm.planted: (none) -> 1"}
  "*.updatePolicy": {to: external, says: 99prov-updates}
  Cluster.ntp.managed: {to: true, says: chrony}
  Cluster.assets.containerProxy: {to: planted.example.com}
  Cluster.assets.fileRepository: {to: "https://planted.example.com"}
  Cluster.prov.checksums: {to: {release/v1.34.10/bin/linux/amd64/kubelet: "7777777777777777777777777777777777777777777777777777777777777777"}, says: "kubelet: changed (only its checksum)"}
  Cluster.egressProxy.httpProxy.host: {to: planted.example.com}
  "InstanceGroup.additionalUserData.0.content": {says: "a.sh: changed"}
  "InstanceGroup.additionalUserData.0.type": {to: text/cloud-boothook, says: "a.sh: changed"}
  InstanceGroup.associatePublicIp: {to: false, says: public_ip}
  InstanceGroup.detailedInstanceMonitoring: {says: monitoring}
  InstanceGroup.externalLoadBalancers.0.targetGroupArn: {to: "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/planted/1"}
  InstanceGroup.gcpProvisioningModel: {to: SPOT}
  InstanceGroup.guestAccelerators.0.acceleratorCount: {to: 2, says: "1 -> 2"}
  InstanceGroup.guestAccelerators.0.acceleratorType: {to: nvidia-tesla-p4}
  InstanceGroup.image: {to: ami-0000000000000a12d}
  InstanceGroup.instanceMetadata.httpPutResponseHopLimit: {to: 7, says: "metadata_hops: 1 -> 7"}
  InstanceGroup.instanceProtection: {says: protect_from_scale_in}
  InstanceGroup.machineType: {to: m6i.large}
  InstanceGroup.manager: {to: Karpenter, says: node_pool/nodes}
  InstanceGroup.maxInstanceLifetime: {to: 77h}
  InstanceGroup.maxPrice: {to: "0.77"}
  InstanceGroup.minSize: {to: 2}
  "*.instanceRequirements.cpu.*": {to: "17"}
  "*.instanceRequirements.memory.*": {to: 17Gi, says: "17408"}
  "*.instanceRequirements.excludedInstanceTypes": {to: ["t2.*"]}
  InstanceGroup.mixedInstancesPolicy.instances: {to: [m6i.large], with: {InstanceGroup.mixedInstancesPolicy: {}}}
  InstanceGroup.mixedInstancesPolicy.onDemandAllocationStrategy: {to: prioritized, with: {InstanceGroup.mixedInstancesPolicy: {instances: [m6i.large]}}}
  InstanceGroup.mixedInstancesPolicy.spotAllocationStrategy: {to: capacity-optimized}
  InstanceGroup.mixedInstancesPolicy.spotInstancePools: {to: 17, with: {InstanceGroup.mixedInstancesPolicy.spotAllocationStrategy: lowest-price}}
  InstanceGroup.role: {to: Bastion, with: {InstanceGroup.fileAssets: [], InstanceGroup.hooks: [], InstanceGroup.volumeMounts: []}, says: k8s.io/role/bastion}
  InstanceGroup.rootVolumeEncryption: {to: false, says: "encrypted: true -> false"}
  InstanceGroup.rootVolumeOptimization: {says: ebs_optimized}
  InstanceGroup.taints: {to: ["planted:NoSchedule"], says: planted}
  InstanceGroup.tenancy: {to: dedicated}
  InstanceGroup.volumeMounts.0.device: {to: /dev/nvme7n1}
  InstanceGroup.volumes.0.device: {to: /dev/xvdp}
  InstanceGroup.zones: {to: [us-east1-b, us-east1-c], says: us-east1-c}
  "*.warmPool.additionalImages": {to: ["registry.example.com/planted:v7"]}
  "*.warmPool.minSize": {to: 2}

  # Addons
  Cluster.addons.0.manifest: {to: "https://planted.example.com/a.yaml"}
  Cluster.prov.addons: {to: {planted: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"}, says: addon/planted}
  Cluster.authentication.aws.backendMode: {to: "CRD,EKSConfigMap"}
  Cluster.authentication.aws.identityMappings.0.arn: {to: "arn:aws:iam::123456789012:role/planted"}
  Cluster.awsLoadBalancerController.enabled: {to: false, says: uninstalls}
  Cluster.certManager.enabled: {to: false, with: {Cluster.podIdentityWebhook: {}, Cluster.awsLoadBalancerController: {}}}
  Cluster.certManager.managed: {to: false, says: delete addon/cert-manager}
  Cluster.certManager.nameservers: {to: [192.0.2.77]}
  Cluster.cloudConfig.gceServiceAccount: {to: default, says: service_account}
  Cluster.cloudConfig.gcpPDCSIDriver.defaultStorageClassName: {to: standard-csi}
  Cluster.cloudConfig.gcpPDCSIDriver.enabled: {to: false, says: uninstalls}
  Cluster.cloudConfig.manageStorageClasses: {to: false, says: StorageClass}
  Cluster.clusterAutoscaler.createPriorityExpanderConfig: {to: false, says: priority-expander}
  Cluster.clusterAutoscaler.customPriorityExpanderConfig: {to: {"77": [planted]}}
  Cluster.clusterAutoscaler.expander: {to: most-pods}
  Cluster.externalDns.disable: {to: true, with: {Cluster.externalDns: {}}, says: delete addon/external-dns}
  Cluster.externalDns.provider: {to: none, says: delete addon/external-dns}
  Cluster.externalDns.watchIngress: {to: false, says: ingress}
  Cluster.karpenter.featureGates: {to: NodeRepair=true, says: nodeRepair}
  Cluster.karpenter.logEncoding: {to: json}
  Cluster.kubeDNS.affinity: {to: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 77, podAffinityTerm: {topologyKey: planted}}]}}}
  Cluster.kubeDNS.stubDomains: {to: {planted.example: [192.0.2.77]}}
  Cluster.kubeDNS.tolerations: {to: [{key: planted, operator: Exists}]}
  Cluster.kubeDNS.upstreamNameservers: {to: [192.0.2.77]}
  Cluster.kubeDNS.nodeLocalDNS.forwardToKubeDNS: {says: forward}
  Cluster.kubeDNS.nodeLocalDNS.localIP: {to: 169.254.20.77}
  Cluster.metricsServer.insecure: {to: false}
  Cluster.nodeTerminationHandler.prometheusEnable: {says: ENABLE_PROMETHEUS_SERVER}
  Cluster.nodeTerminationHandler.enableSQSTerminationDraining: {to: false, says: delete termination_queue}
  Cluster.snapshotController.installDefaultClass: {says: VolumeSnapshotClass}
  InstanceGroup.autoscale: {to: false, says: "--nodes="}
  Cluster.prov.charts.web.checksum: {to: "7777777777777777777777777777777777777777777777777777777777777777", refused: checksum}
  Cluster.prov.charts.web.repository: {to: "oci://planted.example.com"}
  Cluster.prov.charts.web.version: {to: 7.7.7}

  # Pod networks
  Cluster.networking.kubenet: {to: {}}
  Cluster.networking.calico.awsSrcDstCheck: {to: Disable}
  Cluster.networking.calico.bpfEnabled: {with: {Cluster.kubeProxy.enabled: false}}
  Cluster.networking.calico.encapsulationMode: {to: vxlan}
  "Cluster.networking.calico.ipipMode Cluster.networking.calico.vxlanMode": {to: CrossSubnet}
  Cluster.networking.calico.ipv4AutoDetectionMethod: {to: interface=planted}
  Cluster.networking.calico.logSeverityScreen: {to: debug}
  Cluster.networking.calico.mtu: {to: 1377}
  Cluster.networking.calico.prometheusMetricsPort: {with: {Cluster.networking.calico.prometheusMetricsEnabled: true}}
  Cluster.networking.calico.typhaPrometheusMetricsPort: {with: {Cluster.networking.calico.typhaPrometheusMetricsEnabled: true}}
  Cluster.networking.calico.version: {to: v3.32.0}
  Cluster.networking.cilium.agentPrometheusPort: {with: {Cluster.networking.cilium.enablePrometheusMetrics: true}}
  Cluster.networking.cilium.autoDirectNodeRoutes: {with: {Cluster.networking.cilium.tunnel: disabled}}
  Cluster.networking.cilium.bpfLBMaglevTableSize: {to: "4093"}
  Cluster.networking.cilium.bpfLBSock: {says: socketLB}
  Cluster.networking.cilium.bpfLBSockHostNSOnly: {with: {Cluster.networking.cilium.bpfLBSock: true}, says: hostNamespaceOnly}
  Cluster.networking.cilium.bpfPolicyMapMax: {to: 7777}
  Cluster.networking.cilium.chainingMode: {to: portmap}
  Cluster.networking.cilium.clusterID: {with: {Cluster.networking.cilium.clusterName: mesh}}
  Cluster.networking.cilium.disableMasquerade: {says: enableIPv4Masquerade}
  Cluster.networking.cilium.enableBPFMasquerade:
    {with: {Cluster.networking.cilium.enableNodePort: true, Cluster.kubeProxy.enabled: false}, says: bpf.masquerade}
  Cluster.networking.cilium.enableEncryption: {says: encryption.enabled}
  Cluster.networking.cilium.enableEndpointHealthChecking: {says: endpointHealthChecking}
  Cluster.networking.cilium.enableHostFirewall: {says: hostFirewall}
  Cluster.networking.cilium.enableHostReachableServices: {says: socketLB}
  Cluster.networking.cilium.enableL7Proxy: {to: false, with: {Cluster.networking.cilium: {}}, says: l7Proxy}
  Cluster.networking.cilium.enableLocalRedirectPolicy: {says: localRedirect}
  Cluster.networking.cilium.enableNodePort: {with: {Cluster.kubeProxy.enabled: false}, says: kubeProxyReplacement}
  Cluster.networking.cilium.enablePrometheusMetrics: {says: prometheus.enabled}
  Cluster.networking.cilium.enableServiceTopology: {says: serviceTopology}
  Cluster.networking.cilium.encryptionType: {to: wireguard, with: {Cluster.networking.cilium.enableEncryption: true}}
  "Cluster.networking.cilium.*.enableSecretsSync": {says: sync}
  Cluster.networking.cilium.identityChangeGracePeriod: {to: 47s}
  Cluster.networking.cilium.ipam: {to: eni}
  Cluster.networking.cilium.metrics: {with: {Cluster.networking.cilium.enablePrometheusMetrics: true}}
  Cluster.networking.cilium.nodeEncryption:
    {with: {Cluster.networking.cilium.enableEncryption: true, Cluster.networking.cilium.encryptionType: wireguard}}
  Cluster.networking.cilium.preallocateBPFMaps: {says: preallocateMaps}
  Cluster.networking.cilium.tunnel: {to: geneve}
  Cluster.networking.cilium.version: {to: v1.19.6, says: 1.19.6}
  Cluster.networking.kindnet.masquerade.enabled: {says: --masquerading=false}
  Cluster.networking.kindnet.networkPolicies: {says: --network-policy=false}
  Cluster.networking.kindnet.masquerade.nonMasqueradeCIDRs: {to: [10.77.0.0/16]}
