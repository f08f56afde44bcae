#!/usr/bin/env bash
# Usage: dist.sh DIR. Turns a directory that holds bin/train into DIR.tar.gz, with the manual and licences.
set -euo pipefail
dir=$1 name=$(basename "$1")

scripts/stage.sh "$dir" "$dir/bin/train" >/dev/null
cp -R LICENSE README.md docs deploy "$dir"
rm -r "$dir/deploy/check"

# The binary holds other people's code and data, whose licences must travel with it.
copy_notices() {
	mkdir -p "$dir/$2"
	find "$1" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' -o -name "${3:-}" \) \
		-exec install -m 644 {} "$dir/$2" \;
}
for source in third_party/*/; do copy_notices "$source" "$source" README.md; done
copy_notices "$("${GO:-go}" env GOROOT)" third_party/modules/go
"${GO:-go}" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/train | sort -u |
	while read -r module source; do copy_notices "$source" "third_party/modules/$module"; done

cd "$dir/.."
tar -czf "$name.tar.gz" "$name"
rm -r "$name"
if command -v sha256sum >/dev/null; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "wrote $dir.tar.gz"
