//go:build !cgo

package needcgo

const _ int = "graphtrain needs cgo: install a C compiler such as gcc or clang, and build with CGO_ENABLED=1"
