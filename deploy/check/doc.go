// Package check tests Dockerfile.gpu and the manifests without a container engine.
// It is a module of its own, to keep BuildKit out of graphtrain's dependencies.
package check
