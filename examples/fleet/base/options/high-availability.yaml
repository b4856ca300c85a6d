# Lies over the base: a control-plane node, an etcd member and a NAT gateway in each of the other two zones.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
spec:
  api:
    loadBalancer: {crossZoneLoadBalancing: true}
  etcdClusters:
    - name: main
      etcdMembers: &members
        - {name: b, instanceGroup: control-plane-b}
        - {name: c, instanceGroup: control-plane-c}
    - name: events
      etcdMembers: *members
  prov:
    natGatewayZone: null
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-b
spec:
  role: ControlPlane
  machineType: m6i.large
  subnets: [private-b]
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: control-plane-c
spec:
  role: ControlPlane
  machineType: m6i.large
  subnets: [private-c]
