name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install 1.95 --component rustfmt,clippy && rustup default 1.95
      - run: scripts/test
  package:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup toolchain install 1.95 && rustup default 1.95
      - run: scripts/package
      - run: scripts/test-packages archive wheel
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages/
      - id: built
        run: echo "wheel=$(echo packages/*.whl)" >> "$GITHUB_OUTPUT"
      - uses: ./
        with:
          wheel: ${{ steps.built.outputs.wheel }}
      - run: nvidia-smi
