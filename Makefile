# Needs Go and a C compiler. lint, interop and bench also need micromamba, mamba or conda.

GO      ?= go
PREFIX  ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
DIST     = graphtrain-$(VERSION)-$(shell $(GO) env GOOS)-$(shell $(GO) env GOARCH)
DISTFLAGS ?= -trimpath

# Without this, a missing C compiler shows up as undefined names.
export CGO_ENABLED = 1

.PHONY: build setup run test test-namespaces asan lint interop bench gpu-check install dist image-root proto clean help

build: ## build bin/train
	$(GO) build -o bin/train ./cmd/train

setup: build ## install libtensorflow, if none is found
	@bin/train doctor >/dev/null 2>&1 || { bin/train setup && bin/train doctor; }

run: setup ## train the ResNet for 10 epochs; ARGS adds flags
	bin/train --model resnet --epochs 10 $(ARGS)

test: setup ## run the tests; TESTFLAGS adds flags
	$(GO) test $(TESTFLAGS) ./...

# TensorFlow's server listens on every interface, so no worker starts outside a network namespace.
test-namespaces: setup ## test several workers and a full disk; needs Linux, ip, and root or user namespaces
	$(GO) test -tags namespaces $(TESTFLAGS) ./internal/cluster
	$(GO) test -tags namespaces $(TESTFLAGS) -run '^TestFullDisk' ./engine

# oneDNN's pooling allocator would hide overruns. Unlike `go test -asan`, this rebuilds only the C.
asan: setup ## test the CPU kernels under AddressSanitizer
	TF_ENABLE_ONEDNN_OPTS=0 ASAN_OPTIONS=detect_leaks=0 CGO_CFLAGS='-g -fsanitize=address' CGO_LDFLAGS=-fsanitize=address \
		$(GO) test ./internal/kernels ./internal/graph/fuse -rapid.checks=40

lint: ## check the Go, Python and shell code
	scripts/lint.sh

interop: setup ## check our output against Python TensorFlow, TensorBoard, timm and transformers
	scripts/tools.sh tensorflow pytorch
	tools=$$(scripts/tools.sh) && GRAPHTRAIN_PYTHON="$$tools/tensorflow/bin/python" GRAPHTRAIN_PYTORCH="$$tools/pytorch/bin/python" \
		$(GO) test -tags interop $(TESTFLAGS) ./interop/...

bench: setup ## time training beside Keras, PyTorch and JAX; ARGS adds flags
	scripts/tools.sh tensorflow pytorch jax
	tools=$$(scripts/tools.sh) && "$$tools/tensorflow/bin/python" bench/compare.py --tools "$$tools" --train bin/train $(ARGS)

gpu-check: build ## on a GPU: check placement and agreement with the CPU, then time it
	@bin/train doctor || { bin/train setup --gpu && bin/train doctor; }
	$(GO) test -tags gpu -count=1 -v ./internal/testkit/gpucheck
	bin/train bench --model resnet --device gpu $(ARGS)

install: build ## install train and its shell completions under PREFIX
	scripts/stage.sh "$(DESTDIR)$(PREFIX)" bin/train

dist: ## write an archive for this platform, and its SHA-256, to dist/
	rm -rf "dist/$(DIST)"
	$(GO) build $(DISTFLAGS) -buildvcs=auto -ldflags='-s -w' -o "dist/$(DIST)/bin/train" ./cmd/train
	scripts/dist.sh "dist/$(DIST)"

image-root: ## lay out the container's own files under DESTDIR; SETUP_FLAGS picks the library
	$(if $(DESTDIR),,$(error set DESTDIR to a new directory))
	$(MAKE) install PREFIX=/usr/local
	bin/train setup --dir "$(DESTDIR)/opt/libtensorflow" $(SETUP_FLAGS)
	install -d -m 1777 "$(DESTDIR)/data" "$(DESTDIR)/runs"

proto: ## regenerate internal/pb; needs protoc
	cd internal/pb && sh generate.sh

clean: ## remove bin/ and dist/
	rm -rf bin dist

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile
