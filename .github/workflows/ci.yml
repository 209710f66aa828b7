name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      everything:
        description: Run the slow tiers even if their sources have not changed
        type: boolean

permissions:
  contents: read

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  linux:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    container: debian:12  # AMD's compilers are installed from Debian's packages
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Linux
            command: .ci/run
          - name: Emulated
            command: make emulated TORCH=torch==2.13.0 ANY3D_EMULATOR=.toolchains/tinygrad
    env:
      ANY3D_ALL_TIERS: ${{ inputs.everything && '1' || '' }}
    steps:
      - run: apt-get update -qq && apt-get install -y -qq bzip2 ca-certificates clang-19 g++ git make python3-dev python3-venv
      - uses: actions/checkout@v4
      - if: matrix.name == 'Emulated'
        uses: actions/checkout@v4
        with:
          repository: tinygrad/tinygrad
          ref: a9069c177a9da9cca18593edf55acd2e6073cca6
          path: .toolchains/tinygrad
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ${{ matrix.command }}

  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install torch==2.13.0 pytest pytest-timeout ".[compiler,gsplat]"
      - run: any3d doctor
      - run: python -m pytest -q tests/conformance tests/test_checks.py -k cpu

  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
