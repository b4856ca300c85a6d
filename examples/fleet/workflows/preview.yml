# Previews each cluster that a pull request touches, through its own files or through a base, and keeps the plans for
# promote.yml. The jobs log in to the state store's account, and prov assumes each cluster's `spec.prov.roles`.
name: preview

on:
  pull_request:
    paths: [fleet/**]

permissions:
  contents: read

defaults:
  run:
    # Naming the shell makes a pipe fail when any of its commands does.
    shell: bash

env:
  PROV_STATE_STORE: s3://example-prov-state

jobs:
  affected:
    runs-on: ubuntu-latest
    outputs:
      clusters: ${{ steps.affected.outputs.clusters }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: ./.github/actions/install-prov
      - id: affected
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          HEAD: ${{ github.event.pull_request.head.sha }}
        run: |
          mkdir -p plans/affected
          git diff -z --name-only --no-renames "$BASE...$HEAD" |
            prov toolbox affected -f fleet --changed - -o json >plans/affected/list.json
          clusters=$(jq -ce '[.clusters[] | select(.kind == "cluster") | {name, folder}]' plans/affected/list.json)
          echo "clusters=$clusters" >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v4
        with:
          name: affected
          path: plans/affected

  preview:
    needs: [affected]
    # An empty matrix is an error.
    if: needs.affected.outputs.clusters != '[]'
    strategy:
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(needs.affected.outputs.clusters) }}
    name: preview ${{ matrix.cluster.name }}
    runs-on: ubuntu-latest
    # This role can read the clusters' keys, so have the environment ask for approval.
    environment: preview
    permissions:
      contents: read
      id-token: write
    env:
      PROV_CLUSTER_NAME: ${{ matrix.cluster.name }}
      FOLDER: ${{ matrix.cluster.folder }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::111111111111:role/prov-ci-preview
          aws-region: us-east-1
      - run: prov check -f "$FOLDER"
      - run: |
          mkdir -p "plans/$PROV_CLUSTER_NAME"
          prov reconcile cluster -f "$FOLDER" --prune --preflight -o markdown \
            --save-plan "plans/$PROV_CLUSTER_NAME/cluster.plan" >"plans/$PROV_CLUSTER_NAME/preview.md"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.cluster.name }}
          path: plans/${{ matrix.cluster.name }}

  # One comment for all the clusters, since each job would write over another's.
  comment:
    needs: [affected, preview]
    if: ${{ !cancelled() && needs.preview.result != 'skipped' }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: plans
      - env:
          RESULT: ${{ needs.preview.result }}
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: |
          shopt -s nullglob
          echo "The previews ended in $RESULT. [The run's summary]($RUN) has them all." >comment.md
          for preview in plans/*/preview.md; do
            # A comment holds 65,536 characters.
            if (($(cat comment.md "$preview" | wc -c) < 65000)); then
              { echo; cat "$preview"; } >>comment.md
            fi
          done
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file comment.md --edit-last --create-if-none
