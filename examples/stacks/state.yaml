# A bucket for prov's state, with versioning and a key of its own. Keep this stack's record somewhere else.
apiVersion: prov.local/v1alpha1
kind: Stack
metadata:
  name: state
spec:
  region: us-east-1
  deletionProtection: true
  let:
    bucket_name: prov-state-${account.id}
    bucket_arn: arn:${account.partition}:s3:::${bucket_name}
  resources:
    key:
      kind: aws.kms_key
      spec:
        alias: alias/prov-state
        description: The state of prov's clusters and stacks
        rotation: true
    bucket:
      kind: aws.bucket
      spec:
        name: ${bucket_name}
        block_public_access: true
        versioning: true
        kms_key: ${task.key.arn}
        policy:
          Version: "2012-10-17"
          Statement:
            - Sid: RequireTls
              Effect: Deny
              Principal: "*"
              Action: s3:*
              Resource: ["${bucket_arn}", "${bucket_arn}/*"]
              Condition: {Bool: {aws:SecureTransport: "false"}}
  outputs:
    store: s3://${task.bucket.name}
    key: ${task.key.arn}
