# What every cluster of the fleet has. It has no name, so nothing can take it for a cluster.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
spec:
  cloudProvider: aws
  kubernetesVersion: 1.34.10
  cloudLabels:
    team: platform
  api:
    loadBalancer: {class: Network, type: Public}
  kubernetesApiAccess: [203.0.113.0/24]
  networking:
    cilium: {}
  topology:
    dns: {type: None}
  # prov allocates the subnets from each cluster's own networkCIDR.
  subnets:
    - {name: private-a, zone: us-east-1a, type: Private}
    - {name: private-b, zone: us-east-1b, type: Private}
    - {name: private-c, zone: us-east-1c, type: Private}
    - {name: utility-a, zone: us-east-1a, type: Utility}
    - {name: utility-b, zone: us-east-1b, type: Utility}
    - {name: utility-c, zone: us-east-1c, type: Utility}
  etcdClusters:
    - name: main
      etcdMembers:
        - {name: a, instanceGroup: control-plane-a}
    - name: events
      etcdMembers:
        - {name: a, instanceGroup: control-plane-a}
  prov:
    vpcEndpoints: [s3, sts]
    # All zones share one NAT gateway, which costs less.
    natGatewayZone: us-east-1a
