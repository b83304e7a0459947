# Each target installs what it needs on Debian or Ubuntu, into .cache/ if it can.
# Sandboxes need root, so test, soak, demo and bench use sudo unless run as root.

SHELL := bash
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
export PATH := $(CURDIR)/.cache/go/bin:$(PATH)

AS_ROOT := $(CURDIR)/scripts/as-root.sh
IMAGE := .cache/test-image.tar
PROGRAMS := .cache/programs-image.tar
DOCKER_ROM := .cache/docker-rom-$(shell cat deploy/docker/* | cksum | cut -d' ' -f1).tar
OWN_DOCKER := .cache/own-docker-image.tar
KERNEL := .cache/microvm-kernel
WEED := .cache/seaweedfs/bin/weed
KUBERNETES := .cache/kubernetes/bin/kubelet
KUBERNETES_IMAGE := .cache/kubernetes-image.tar
PACKAGE_TOOLS := .cache/package-tools/bin/conda
CLIENTS := .cache/clients
SDK := .cache/sdk
HARNESSES := .cache/harnesses
SCHEMATHESIS := .cache/schemathesis
VM_ROOTS := .cache/vm/root-amd64.tar .cache/vm/root-arm64.tar
LINTER := .cache/bin/golangci-lint
ACTIONLINT := .cache/bin/actionlint
DEADCODE := .cache/bin/deadcode
GOTESTSUM := .cache/bin/gotestsum
PYTHON_TOOLS := .cache/python-tools
STOCK := .cache/stock-$(shell awk '$$1 == "gvisor.dev/gvisor" { print $$2 }' go.mod)/runsc

# gotestsum ends with the tests that failed, and what they printed.
GO_TEST := $(GOTESTSUM) --format-hide-empty-pkg --jsonfile .cache/tests.json -- -exec $(AS_ROOT) -count=1

.PHONY: build simulated console docker-rom microvm dist test soak test-cgroup2 gpu-kit gpu-check lint demo bench clean go

build: go
	go build -o bin/ ./cmd/numinous ./cmd/numinousd
	scripts/build-runtime.sh -o bin/
	go build -o bin/ -ldflags='-s -w' ./cmd/numinous-guest ./cmd/numinous-init ./cmd/numinous-gpu
	@$(MAKE) -s docker-rom || echo 'Built without the Docker ROM; see docs/docker.md.' >&2
	@$(MAKE) -s microvm || echo 'Built without the microvm plane; see docs/docker.md.' >&2

# The server that tests give simulated GPUs.
simulated: build
	go test -c -vet=off -o bin/numinousd.test ./cmd/numinousd

# build goes on without these two. Targets that test or measure them do not.
docker-rom: $(DOCKER_ROM)
	mkdir -p bin && ln -sf ../$(DOCKER_ROM) bin/numinous-docker.tar

# What the microvm plane needs. Its kernel is only unpacked, never installed.
microvm: $(KERNEL)
	scripts/need.sh qemu-system-x86_64 qemu-system-x86
	mkdir -p bin && ln -sfn ../$(KERNEL) bin/numinous-kernel

# The web console's bundle, which is committed so that go install has it.
console: go
	scripts/console.sh build

# A release in dist/. For example: make dist PLATFORMS='linux/arm64 darwin/arm64'
dist: go $(PYTHON_TOOLS)
	scripts/dist.sh $(PLATFORMS)

# Tests run the binaries in bin/, which go test's cache knows nothing of.
# Some hold a sandbox's results to those of the host's Python.
test: lint simulated docker-rom microvm $(IMAGE) $(WEED) $(CLIENTS) $(SDK) $(HARNESSES) $(GOTESTSUM)
	scripts/need.sh busybox busybox-static
	scripts/need.sh pg_lsclusters postgresql
	scripts/need.sh chromium chromium
	RAPID_SEED=1 $(GO_TEST) -p 2 -timeout 30m ./...

# Real programs in forks, a fleet under faults, and fuzzing. For example: make soak SOAKFLAGS='-run Chromium'
soak: simulated docker-rom microvm dist $(IMAGE) $(WEED) $(CLIENTS) $(SDK) $(HARNESSES) $(PROGRAMS) $(OWN_DOCKER) $(PACKAGE_TOOLS) $(VM_ROOTS) $(KUBERNETES_IMAGE) $(SCHEMATHESIS) $(GOTESTSUM)
	scripts/need.sh ip iproute2
	scripts/need.sh mkfs.ext4 e2fsprogs
	scripts/need.sh mount mount
	scripts/need.sh gcc gcc
	test -e /usr/include/stdio.h || scripts/need.sh libc6-dev libc6-dev
	scripts/need.sh busybox busybox-static
	scripts/need.sh pg_lsclusters postgresql
	scripts/need.sh chromium chromium
	$(GO_TEST) -tags soak -p 1 -timeout 3h $(SOAKFLAGS) ./...
	$(if $(SOAKFLAGS),,scripts/fuzz.sh)

# Runs the tests of limits in an emulated machine that has cgroup v2 alone.
test-cgroup2: go $(IMAGE) .cache/vm/root-amd64.tar
	scripts/test-cgroup2.sh

# All that gpu-check runs. Unlike build, it leaves out Docker and the microvm plane.
gpu-kit: go $(IMAGE)
	go build -o bin/ ./cmd/numinousd
	scripts/build-runtime.sh -o bin/
	go build -o bin/ -ldflags='-s -w' ./cmd/numinous-guest ./cmd/numinous-gpu
	go build -o .cache/bin/ ./e2e/gpucheck ./e2e/gpucheck/gpuload

# Checks the claims about GPUs on this host's first card. On a host that cannot build
# without the network, it runs a kit that was built before.
gpu-check:
	if [ ! -e .cache/bin/gpucheck ] || GOPROXY=off go list -deps ./cmd/... ./e2e/gpucheck/... &>/dev/null; then $(MAKE) gpu-kit; fi
	$(AS_ROOT) .cache/bin/gpucheck

lint: $(LINTER) $(ACTIONLINT) $(DEADCODE) $(PYTHON_TOOLS) $(SDK) $(HARNESSES)
	scripts/need.sh shellcheck shellcheck
	shellcheck --severity warning scripts/*.sh deploy/*.sh deploy/*/*.sh e2e/testdata/kubernetes/*.sh deploy/deb/p* e2e/install/testdata/*.sh
	$(ACTIONLINT) .github/workflows/*.yml
	$(LINTER) run --build-tags soak
	dead=$$($(DEADCODE) -test -tags soak -filter '^github.com/numinous-sandbox/numinous/(internal|cmd|bench|e2e)' ./...) && printf '%s' "$$dead" && [ -z "$$dead" ]
	scripts/console.sh check
	$(PYTHON_TOOLS)/bin/ruff check
	$(PYTHON_TOOLS)/bin/ruff format --check
	$(PYTHON_TOOLS)/bin/mypy --strict --cache-dir .cache/mypy bench
	$(PYTHON_TOOLS)/bin/mypy --strict --config-file sdk/python/pyproject.toml --cache-dir .cache/mypy-sdk --python-executable $(SDK)/bin/python sdk/python examples
	MYPYPATH=sdk/python/src $(HARNESSES)/bin/mypy --config-file e2e/evals/mypy.ini e2e/evals/testdata
	GOOS=darwin go vet ./cmd/numinous
	GOOS=windows go vet ./cmd/numinous

demo: build $(IMAGE)
	go build -o .cache/bin/ ./examples/demo
	$(AS_ROOT) .cache/bin/demo

# For example: make bench BENCHFLAGS='-rows create,exec -samples 200'
bench: build docker-rom microvm $(IMAGE) $(PROGRAMS) $(STOCK) $(SDK) $(WEED)
	scripts/need.sh ip iproute2
	scripts/need.sh chromium chromium
	go build -o .cache/bin/ ./bench
	$(AS_ROOT) .cache/bin/bench -runsc $(STOCK) $(BENCHFLAGS)

clean:
	rm -rf bin dist .cache

go:
	@scripts/install-go.sh .cache/go

$(IMAGE):
	scripts/test-image.sh $@

$(DOCKER_ROM):
	scripts/need.sh mmdebstrap mmdebstrap
	scripts/need.sh patchelf patchelf
	test -e /usr/share/keyrings/debian-archive-keyring.gpg || scripts/need.sh debian-archive-keyring debian-archive-keyring
	mkdir -p $(@D)
	$(AS_ROOT) deploy/docker/rom.sh $@

$(KERNEL):
	test -e /usr/share/keyrings/debian-archive-keyring.gpg || scripts/need.sh debian-archive-keyring debian-archive-keyring
	mkdir -p $(@D)
	deploy/microvm/kernel.sh $@

$(OWN_DOCKER):
	scripts/test-image.sh $@ docker.io

$(PROGRAMS):
	scripts/programs-image.sh $@

.cache/vm/root-%.tar:
	scripts/vm-root.sh $* $@

$(WEED):
	scripts/conda.sh .cache/seaweedfs seaweedfs=4.18

# Also what reads the chart, the Compose file and the alerts.
$(KUBERNETES):
	scripts/conda.sh .cache/kubernetes kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 \
		kubernetes-helm=4.2.0 docker-compose=5.5.1 prometheus=2.34.0

# The Docker ROM installs the tools that this needs.
$(KUBERNETES_IMAGE): | $(KUBERNETES) $(DOCKER_ROM)
	$(AS_ROOT) scripts/kubernetes-image.sh $(dir $(KUBERNETES)) $@

$(PACKAGE_TOOLS):
	scripts/conda.sh .cache/package-tools conda=26.7.3 uv=0.12.21 nodejs=26.10.0 go-nocgo=1.26.3

$(STOCK): | go
	scripts/stock-runsc.sh $(@D)

$(LINTER): | go
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

$(ACTIONLINT): | go
	GOBIN=$(CURDIR)/$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

$(DEADCODE): | go
	GOBIN=$(CURDIR)/$(@D) go install golang.org/x/tools/cmd/deadcode@v0.52.0

$(GOTESTSUM): | go
	GOBIN=$(CURDIR)/$(@D) go install gotest.tools/gotestsum@v1.13.0

$(SCHEMATHESIS):
	scripts/venv.sh $@ schemathesis==4.32.5 hypothesis==6.179.0

$(PYTHON_TOOLS):
	scripts/venv.sh $@ ruff==0.17.5 mypy==2.4.1

# What the Python SDK needs to run, to be built and to be tested.
$(SDK):
	scripts/venv.sh $@ h11==0.16.0 typing-extensions==4.16.0 hatchling==1.33.0 pytest==9.2.0

# Harbor, which needs Python 3.12, and Inspect AI. uv installs their hundreds of packages in seconds.
$(HARNESSES):
	scripts/conda.sh $@ python=3.12.15 uv=0.12.21
	$@/bin/uv pip install -q --python $@/bin/python harbor==0.25.0 inspect-ai==0.3.299 pytest==9.2.0 mypy==2.4.1 || { rm -rf $@; exit 1; }

# Others' clients of the server, and what the agents' guides run.
$(CLIENTS):
	scripts/need.sh curl curl
	scripts/need.sh jq jq
	scripts/venv.sh $@ numinous==0.1.27 httpx==0.29.0 mcp==2.4.1
