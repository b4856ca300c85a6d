apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: staging.example.com
spec:
  prov:
    base: ../base
    roles:
      iam: arn:aws:iam::111111111111:role/prov-apply
      network: arn:aws:iam::111111111111:role/prov-apply
      cluster: arn:aws:iam::111111111111:role/prov-apply
      preview: arn:aws:iam::111111111111:role/prov-preview
  networkCIDR: 10.20.0.0/16
  cloudLabels:
    environment: staging
