name: bump

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
    inputs:
      candidate:
        description: The release of IREE to try
        default: latest

permissions:
  contents: read

concurrency: bump

jobs:
  # This job runs the candidate's code, so it has no right to write.
  try:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      CANDIDATE: ${{ inputs.candidate || 'latest' }}
    outputs:
      version: ${{ steps.new.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: new
        name: See whether it is the default already
        run: |
          tools/run toolchain install --json -- default "$CANDIDATE" > versions.json
          jq -r '[.toolchains[].version] | select(.[0] != .[1]) | "version=\(.[1])"' versions.json >> "$GITHUB_OUTPUT"
      - if: steps.new.outputs.version
        run: tools/run toolchain bump "$VERSION" --apply -o build/bump
        env:
          VERSION: ${{ steps.new.outputs.version }}
      - if: ${{ !cancelled() && steps.new.outputs.version }}
        run: |
          cat build/bump/report.md >> "$GITHUB_STEP_SUMMARY"
          git diff > build/bump/pins.patch
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && steps.new.outputs.version }}
        with:
          name: bump
          path: build/bump

  propose:
    needs: try
    if: ${{ !cancelled() && needs.try.outputs.version }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: bump
          path: build/bump
      - run: .ci/propose-bump build/bump
        env:
          GH_TOKEN: ${{ github.token }}
