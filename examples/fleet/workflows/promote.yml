# Applies the reviewed plans when their pull request is merged: dev, then staging, then prod. A stage begins when the
# clusters of those before it have validated, and is skipped if the pull request touches none of its own.
# After a failure, run the failed jobs again: they go on with the same plans.
# Run it by hand to plan every cluster anew from main: to repair drift, or after a refusal.
name: promote

on:
  pull_request:
    types: [closed]
    branches: [main]
    paths: [fleet/**]
  workflow_dispatch:

permissions:
  actions: read
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

env:
  PROV_STATE_STORE: s3://example-prov-state

jobs:
  plan:
    if: github.event.pull_request.merged || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    outputs:
      dev: ${{ steps.stages.outputs.dev }}
      staging: ${{ steps.stages.outputs.staging }}
      prod: ${{ steps.stages.outputs.prod }}
    steps:
      - uses: actions/checkout@v5
      # What an earlier promotion left undone is on main. It must not reach prod in a later plan that skips dev.
      - if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh run list --workflow promote.yml --limit 100 --json databaseId,conclusion >runs.json
          jq --exit-status --argjson own "$GITHUB_RUN_ID" '
            map(select(.databaseId < $own and .conclusion != "skipped")) | length == 0 or .[0].conclusion == "success"
          ' runs.json || { echo "::error::The last promotion has not succeeded. Start this workflow by hand."; exit 1; }
      - if: github.event_name == 'pull_request'
        env:
          GH_TOKEN: ${{ github.token }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          run=$(gh run list --workflow preview.yml --commit "$COMMIT" --status success --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "${run:?no preview has passed for this commit}" --dir plans
      - if: github.event_name == 'workflow_dispatch'
        uses: ./.github/actions/install-prov
      - if: github.event_name == 'workflow_dispatch'
        uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::111111111111:role/prov-ci-preview
          aws-region: us-east-1
      - if: github.event_name == 'workflow_dispatch'
        run: |
          mkdir -p plans/affected
          prov toolbox affected -f fleet -o json >plans/affected/list.json
          jq -r '.clusters[] | select(.kind == "cluster") | "\(.name) \(.folder)"' plans/affected/list.json |
            while read -r name folder; do
              mkdir -p "plans/$name"
              prov reconcile cluster "$name" -f "$folder" --prune --preflight --save-plan "plans/$name/cluster.plan"
            done
      # A cluster's stage is the first folder under fleet/, as in fleet/prod or fleet/prod/eu.
      - id: stages
        run: |
          jq -r '
            [.clusters[] | select(.kind == "cluster") | {name, stage: (.folder | split("/")[1])}] as $clusters
            | ["dev", "staging", "prod"] as $stages
            | ($clusters[] | select(.stage | IN($stages[]) | not) | error("\(.name) is in the folder of no stage")),
              ($stages[] as $stage | "\($stage)=\([$clusters[] | select(.stage == $stage) | .name] | tojson)")
          ' plans/affected/list.json >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: plans
          path: plans

  dev:
    needs: [plan]
    if: ${{ !failure() && !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.dev != '[]' }}
    strategy:
      # A failure must not cancel another cluster in the middle of its roll.
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(needs.plan.outputs.dev) }}
    runs-on: ubuntu-latest
    environment: dev
    env:
      PROV_CLUSTER_NAME: ${{ matrix.cluster }}
      ROLE: arn:aws:iam::111111111111:role/prov-ci-dev
    steps: &apply
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: plans
          path: plans
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ env.ROLE }}
          # The session must outlast the roll. Raise the role's maximum session duration to match.
          role-duration-seconds: 21600
          aws-region: us-east-1
      # The roll and the validation call the Kubernetes API, so `kubernetesApiAccess` must admit this runner.
      - run: prov reconcile cluster --plan "plans/$PROV_CLUSTER_NAME/cluster.plan" --lock-timeout 30m --yes
      - run: prov validate cluster --wait 15m

  staging:
    needs: [plan, dev]
    if: ${{ !failure() && !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.staging != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(needs.plan.outputs.staging) }}
    runs-on: ubuntu-latest
    environment: staging
    env:
      PROV_CLUSTER_NAME: ${{ matrix.cluster }}
      ROLE: arn:aws:iam::111111111111:role/prov-ci-staging
    steps: *apply

  prod:
    needs: [plan, dev, staging]
    if: ${{ !failure() && !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.prod != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(needs.plan.outputs.prod) }}
    runs-on: ubuntu-latest
    environment: prod
    env:
      PROV_CLUSTER_NAME: ${{ matrix.cluster }}
      ROLE: arn:aws:iam::111111111111:role/prov-ci-prod
    steps: *apply
