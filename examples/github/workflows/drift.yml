# Fails when the cloud is no longer as the manifests on main ask, or when machines are out of date.
# The job's summary says what differs, and its log which machines.
name: drift

on:
  schedule:
    - cron: 17 3 * * *
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

env:
  PROV_STATE_STORE: s3://example-prov-state
  PROV_CLUSTER_NAME: demo.example.com
  # Each job logs in with its own role, so prov need not assume those of `spec.prov.roles`.
  PROV_ROLE_ARN: none

jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::123456789012:role/prov-preview
          aws-region: us-east-1
      - run: prov update cluster -f cluster --prune --detailed-exitcode
      - if: ${{ !cancelled() }}
        run: prov rolling-update cluster --detailed-exitcode
