# shellcheck shell=bash
# Sourced by every script: strict mode, the repository root as working folder, and where the tools live.
set -euo pipefail

SOFTWARP_TOOLCHAIN=$(realpath -m "${SOFTWARP_TOOLCHAIN:-$(dirname "${BASH_SOURCE[0]}")/../.toolchain}")
export SOFTWARP_TOOLCHAIN
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() {
    printf '==> %s\n' "$*" >&2
}

fail() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# need PROGRAM WHAT_TO_INSTALL
need() {
    have "$1" || fail "$1 is not on PATH; install $2"
}
