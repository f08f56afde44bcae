#!/bin/sh
# Regenerates the Go code with the protoc-gen-go version that go.mod pins.
set -eu
tools=$(mktemp -d)
trap 'rm -r "$tools"' EXIT
go build -o "$tools" google.golang.org/protobuf/cmd/protoc-gen-go
# The mapped include path gives the files names that no other package registers.
protoc --plugin="$tools/protoc-gen-go" --proto_path=graphtrain/pb=. \
	--go_out=. --go_opt=module=github.com/graphtrain/graphtrain/internal/pb ./*.proto
