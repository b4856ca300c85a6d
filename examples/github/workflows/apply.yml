# Applies the reviewed plan when its pull request is merged. Each phase has its own role and its own approvers,
# and is skipped if it has nothing to do. After a failure, run the failed jobs again: they go on with the same plan.
# Run it by hand to plan anew from main: to repair drift, after a refusal, or for deletes that had to wait.
name: apply

on:
  pull_request:
    types: [closed]
    branches: [main]
    paths: [cluster/**]
  workflow_dispatch:

permissions:
  actions: read
  contents: read
  id-token: write

env:
  PROV_STATE_STORE: s3://example-prov-state
  PROV_CLUSTER_NAME: demo.example.com
  # Each job logs in with its own role, so prov need not assume those of `spec.prov.roles`.
  PROV_ROLE_ARN: none

jobs:
  plan:
    if: github.event.pull_request.merged || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    outputs:
      phases: ${{ steps.pending.outputs.phases }}
    steps:
      - uses: actions/checkout@v5
      - if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          run=$(gh run list --workflow preview.yml --commit "$COMMIT" --status success --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "${run:?no preview has passed for this commit}" --name plan
      - if: github.event_name == 'workflow_dispatch'
        uses: ./.github/actions/install-prov
      - if: github.event_name == 'workflow_dispatch'
        uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::123456789012:role/prov-preview
          aws-region: us-east-1
      - if: github.event_name == 'workflow_dispatch'
        run: prov reconcile cluster -f cluster --prune --preflight --save-plan cluster.plan
      - id: pending
        run: |
          phases=$(jq -ce .reconcile.pendingPhases cluster.plan)
          echo "phases=$phases" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: plan
          path: cluster.plan

  iam:
    needs: [plan]
    if: ${{ !failure() && !cancelled() && contains(needs.plan.outputs.phases, 'iam') }}
    runs-on: ubuntu-latest
    environment: iam
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: plan
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::123456789012:role/prov-iam
          aws-region: us-east-1
      - run: prov update cluster --plan cluster.plan --phase iam --lock-timeout 30m --yes

  network:
    needs: [plan, iam]
    if: ${{ !failure() && !cancelled() && contains(needs.plan.outputs.phases, 'network') }}
    runs-on: ubuntu-latest
    environment: network
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: plan
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::123456789012:role/prov-network
          aws-region: us-east-1
      - run: prov update cluster --plan cluster.plan --phase network --lock-timeout 30m --yes

  cluster:
    needs: [plan, iam, network]
    if: ${{ !failure() && !cancelled() && contains(needs.plan.outputs.phases, 'cluster') }}
    # The roll and the validation call the Kubernetes API, so `kubernetesApiAccess` must admit this runner.
    runs-on: ubuntu-latest
    environment: cluster
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: plan
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::123456789012:role/prov-cluster
          # The session must outlast the roll. Raise the role's maximum session duration to match.
          role-duration-seconds: 21600
          aws-region: us-east-1
      - run: prov reconcile cluster --plan cluster.plan --phase cluster --lock-timeout 30m --yes
      - run: prov validate cluster --wait 15m
