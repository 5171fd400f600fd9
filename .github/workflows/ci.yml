name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        script: [.ci/run, .ci/versions, .ci/package, doc/build]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # .ci/package clones the checkout
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash ${{ matrix.script }}
