// Package pb holds the protocol buffer messages that we exchange with TensorFlow and TensorBoard.
//
// Message names, field names and field numbers are theirs, so both the binary and the text encoding are
// compatible, but only the fields that we use are declared. The files and the package are registered under
// names of our own, so a program may link TensorFlow's generated code as well.
//
// After editing a .proto file, run "go generate ./internal/pb", which needs protoc.
package pb

//go:generate sh generate.sh
