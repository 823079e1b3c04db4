name: toolchains

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: toolchains-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  pins:
    runs-on: ubuntu-24.04
    outputs:
      versions: ${{ steps.read.outputs.versions }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: read
        run: |
          versions=$(jq -c '[.toolchains[].version]' python/oneflow_iree/toolchain/pins.json)
          echo "versions=$versions" >> "$GITHUB_OUTPUT"

  suite:
    needs: pins
    name: IREE ${{ matrix.version }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        version: ${{ fromJSON(needs.pins.outputs.versions) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: tools/check "check-iree-$VERSION"
        env:
          VERSION: ${{ matrix.version }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: junit-${{ matrix.version }}
          path: build/junit/*.xml
