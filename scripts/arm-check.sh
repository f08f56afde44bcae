#!/usr/bin/env bash
# Usage: arm-check.sh [FLAGS OF go test]. Builds for Linux arm64, and under qemu-user installs the real arm64 wheel,
# trains and runs the core tests. Needs pip or uv, and Debian's qemu-user, gcc-aarch64-linux-gnu and libstdc++6-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=${QEMU_CPU:-neoverse-n1} # Graviton 2 and Ampere Altra
"${GO:-go}" build -o "$work/train" ./cmd/train
train() { qemu-aarch64 "$work/train" "$@"; }

GRAPHTRAIN_LIBTENSORFLOW=$(train setup --from pip --dir "$(scripts/tools.sh)/arm64")
export GRAPHTRAIN_LIBTENSORFLOW
train doctor

# A run that is stopped and resumed must have learnt: guessing gets a tenth right.
train --model mlp --hidden 32 --epochs 1 --max-steps 5 --logdir "$work/mlp"
train --logdir "$work/mlp"
train scalars "$work/mlp" --run epochs/eval --tag epoch/accuracy --format csv | awk -F, '{ print } END { exit !($5 > 0.6) }'
train bench --model resnet --depth 8 --input-shape 8x8x3 --batch-size 4 --steps 10

# These start their own binary again, or compile for the host, and qemu-user follows neither.
own_process='TestDeterminismHolds|TestLoggingAndEnvironment|TestUnusableLibraries|TestACardThatTheLibraryCannotRun'
emulated() { "${GO:-go}" test -exec qemu-aarch64 -timeout 60m -skip "$own_process" "$@"; }
emulated "$@" ./internal/tf ./internal/checkpoint ./graphbuild/opt
# Our kernels must give the bits that they give on x86-64, where they are compared with the stock ops at length.
emulated "$@" ./internal/kernels -rapid.checks=5
emulated "$@" ./graphbuild/nn ./engine -run 'MatchKeras|TestStoredRuns'
