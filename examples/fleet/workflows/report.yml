# One report on the whole fleet, in the job's summary. It fails when a cluster cannot be read, when the cloud is no
# longer as the manifests on main ask, or when machines are out of date.
name: report

on:
  schedule:
    - cron: 17 3 * * *
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

env:
  PROV_STATE_STORE: s3://example-prov-state

jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install-prov
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: arn:aws:iam::111111111111:role/prov-ci-preview
          aws-region: us-east-1
      - run: prov status -f fleet --prune --detailed-exitcode -o json >status.json
      - name: No machine is out of date
        run: jq -e 'all(.clusters[]; .outdatedMachines == 0)' status.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: status
          path: status.json
