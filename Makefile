# Needs Go and a C compiler. lint, interop and bench also need micromamba, mamba or conda.

GO      ?= go
PREFIX  ?= $(HOME)/.local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
DIST     = graphtrain-$(VERSION)-$(shell $(GO) env GOOS)-$(shell $(GO) env GOARCH)
DISTFLAGS ?= -trimpath

# Without this, a missing C compiler shows up as undefined names.
export CGO_ENABLED = 1

.PHONY: build setup run test test-namespaces asan lint interop bench install dist image-root proto clean help
.PHONY: replay gpu-check cuda-library cuda-check arm-check macos-check

build: ## build bin/train
	$(GO) build -o bin/train ./cmd/train

setup: build ## install libtensorflow, if none is found
	@bin/train doctor >/dev/null 2>&1 || { bin/train setup && bin/train doctor; }

run: setup ## train the ResNet for 10 epochs; ARGS adds flags
	bin/train --model resnet --epochs 10 $(ARGS)

test: setup ## run the tests; TESTFLAGS adds flags
	$(GO) test -vet=off $(TESTFLAGS) ./...

# A worker listens on every interface, so none starts outside a network namespace.
test-namespaces: setup ## test several workers, a full disk and process 1; needs Linux, ip, and root or user namespaces
	$(GO) test -tags namespaces $(TESTFLAGS) ./internal/cluster ./cli/internal/crash
	$(GO) test -tags namespaces $(TESTFLAGS) -run '^TestFullDisk' ./engine

# oneDNN's pooling allocator would hide overruns. Unlike `go test -asan`, this rebuilds only the C.
# GCC 12 misplaces the scope of load_n's local vector in an unrolled loop, so that one check is off.
asan: setup ## test the CPU kernels under AddressSanitizer, and their AVX-512 code as AVX2
	TF_ENABLE_ONEDNN_OPTS=0 ASAN_OPTIONS=detect_leaks=0 CGO_LDFLAGS=-fsanitize=address \
		CGO_CFLAGS='-g -fsanitize=address -fno-sanitize-address-use-after-scope' \
		$(GO) test ./internal/kernels ./internal/graph/fuse -rapid.checks=20
	$(GO) test -tags widekernels ./internal/kernels

lint: ## check the Go, Python and shell code
	scripts/lint.sh

interop: setup ## check our output against Python TensorFlow, TensorBoard, timm, transformers and Ollama
	scripts/tools.sh tensorflow pytorch ollama
	tools=$$(scripts/tools.sh) && GRAPHTRAIN_PYTHON="$$tools/tensorflow/bin/python" GRAPHTRAIN_PYTORCH="$$tools/pytorch/bin/python" \
		GRAPHTRAIN_OLLAMA="$$tools/ollama/bin/ollama" $(GO) test -tags interop -timeout 30m $(TESTFLAGS) ./interop/...

bench: setup ## time training beside Keras, PyTorch and JAX; ARGS adds flags
	scripts/tools.sh tensorflow pytorch jax
	$(GO) build -o bin/networks ./bench/networks
	tools=$$(scripts/tools.sh) && "$$tools/tensorflow/bin/python" -B bench/compare.py --tools "$$tools" \
		--train bin/train --networks bin/networks $(ARGS)

replay: setup ## run a step's XLA program through JAX, and compare its loss and updates with ours
	scripts/tools.sh jax
	$(GO) build -o bin/replay ./bench/replay
	"$$(scripts/tools.sh)/jax/bin/python" -B bench/replay.py check $(ARGS)

gpu-check: build ## on a GPU: install the CUDA build, compare with the CPU, time it, and print a report
	@GO='$(GO)' scripts/gpu-check.sh $(ARGS)

# Among the tools, so that the library in use stays.
CUDA_DIR = $(shell scripts/tools.sh)/cuda
cuda-library: build
	bin/train setup --gpu --from pip --dir "$(CUDA_DIR)"

cuda-check: cuda-library ## without a GPU: check the CUDA build's libraries, and its kernels for every model and layer
	export GRAPHTRAIN_LIBTENSORFLOW="$(CUDA_DIR)/current/lib/libtensorflow.so" && \
		$(GO) test -tags cuda -count=1 $(TESTFLAGS) -run CUDA ./internal/tf ./internal/testkit/gpucheck ./cli && \
		$(GO) test -tags cuda -count=1 $(TESTFLAGS) ./graphbuild/...

arm-check: ## train and test on Linux arm64, under qemu-user
	GO='$(GO)' scripts/arm-check.sh $(TESTFLAGS)

macos-check: ## on any system: read the files, symbols and load paths of the macOS wheel
	$(GO) test -tags wheels -count=1 $(TESTFLAGS) -run '^TestMacOS' ./internal/tf/libtf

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
