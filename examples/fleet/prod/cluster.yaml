apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: prod.example.com
spec:
  prov:
    base: [../base, ../base/options/high-availability.yaml]
    roles:
      iam: arn:aws:iam::222222222222:role/prov-apply
      network: arn:aws:iam::222222222222:role/prov-apply
      cluster: arn:aws:iam::222222222222:role/prov-apply
      preview: arn:aws:iam::222222222222:role/prov-preview
    deletionProtection: true
    flowLogs: s3://example-flow-logs/prod  # The bucket must exist.
  networkCIDR: 10.30.0.0/16
  cloudLabels:
    environment: prod
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
spec:
  machineType: m6i.xlarge
  minSize: 3
  maxSize: 12
