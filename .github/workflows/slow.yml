name: slow

on:
  schedule:
    - cron: "43 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

concurrency: slow

jobs:
  # The parts of check-full that the check workflow leaves out.
  slow:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        target: [check-slow, check-llvm-filecheck, check-on-devices, check-fuzz-dynamic]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: tools/install_device_packages
      - run: tools/check "$TARGET"
        env:
          TARGET: ${{ matrix.target }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: junit-${{ matrix.target }}
          path: build/junit/*.xml
