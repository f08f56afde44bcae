#!/usr/bin/env bash
# Usage: stage.sh PREFIX BINARY. Puts train and its shell completions where the shells look under PREFIX.
set -euo pipefail
prefix=$1 binary=$2

mkdir -p "$prefix/bin"
[[ $binary -ef $prefix/bin/train ]] || install -m 755 "$binary" "$prefix/bin/train"
for entry in bash:bash-completion/completions/train zsh:zsh/site-functions/_train fish:fish/vendor_completions.d/train.fish; do
	file=$prefix/share/${entry#*:}
	mkdir -p "${file%/*}"
	"$binary" completion "${entry%%:*}" >"$file"
done
echo "installed $prefix/bin/train"
