# Checks the manifests of a pull request, comments the preview on it, and keeps the plan for apply.yml.
# --preflight checks the permissions of the roles that the manifest names under `spec.prov.roles`.
name: preview

on:
  pull_request:
    paths: [cluster/**]

permissions:
  contents: read
  id-token: write
  pull-requests: write

env:
  PROV_STATE_STORE: s3://example-prov-state
  PROV_CLUSTER_NAME: demo.example.com
  # Each job logs in with its own role, so prov need not assume those of `spec.prov.roles`.
  PROV_ROLE_ARN: none

jobs:
  preview:
    runs-on: ubuntu-latest
    # This role can read the cluster's keys, so have the environment ask for approval.
    environment: preview
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::123456789012:role/prov-preview
          aws-region: us-east-1
      - run: prov check -f cluster
      - run: prov reconcile cluster -f cluster --prune --preflight --save-plan cluster.plan -o markdown >preview.md
      - if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: test ! -s preview.md || gh pr comment "$NUMBER" --body-file preview.md --edit-last --create-if-none
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: cluster.plan
