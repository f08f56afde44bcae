#!/usr/bin/env bash
# Installs the last commit by each documented route, and trains for five steps outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --quiet "file://$checkout" "$work/clone"
cd "$work/clone"
make --silent setup install PREFIX="$work/make install"
GOBIN=$work/go-install go install ./cmd/train
make --silent dist
(cd dist && sha256sum --check ./*.sha256)
mkdir "$work/dist"
tar -xzf dist/*.tar.gz -C "$work/dist" --strip-components=1
test -s "$work/dist/third_party/modules/github.com/spf13/cobra/LICENSE.txt"
test -s "$work/make install/share/bash-completion/completions/train"

mkdir "$work/module"
cd "$work/module"
cp "$checkout/scripts/testdata/outside/main.go" .
go mod init example.com/outside
go mod edit -replace "github.com/graphtrain/graphtrain=$work/clone"
go mod tidy
go build -o outside .

# Nothing may depend on the sources from here on.
rm -rf "$work/clone"
cd "$(mktemp -d "$work/runs.XXXXXX")"

expect_five_steps() {
	local steps
	steps=$("$1" scalars "$2" --run train --tag loss --format csv | awk -F, 'NR > 1 && $5 > 0 { printf "%s ", $3 }')
	[[ $steps == "1 2 3 4 5 " ]] || {
		echo "FAIL $2: the loss was recorded at steps '$steps'" >&2
		exit 1
	}
	echo "ok   $2"
}

for route in "make install/bin" go-install dist/bin; do
	train=$work/$route/train
	"$train" --version
	"$train" --model resnet --epochs 10 --max-steps 5 --logdir "${route%/bin}"
	expect_five_steps "$train" "${route%/bin}"
done
"$work/module/outside" library
expect_five_steps "$train" library
