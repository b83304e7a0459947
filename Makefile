# Each target installs what it needs on Debian or Ubuntu, into .cache/ if it can.
# Sandboxes need root, so test, demo and bench use sudo unless run as root.

SHELL := bash
export GOTOOLCHAIN := go1.27.3
export CGO_ENABLED := 0
export PATH := $(CURDIR)/.cache/go/bin:$(PATH)

AS_ROOT := $(CURDIR)/scripts/as-root.sh
IMAGE := .cache/test-image.tar
LINTER := .cache/bin/golangci-lint
STOCK := .cache/stock-$(shell awk '$$1 == "gvisor.dev/gvisor" { print $$2 }' go.mod)/runsc

.PHONY: build test lint demo bench clean go

build: go
	go build -o bin/ ./cmd/numinous ./cmd/numinousd ./cmd/numinous-runtime
	go build -o bin/ -ldflags='-s -w' ./cmd/numinous-guest

# Tests run the binaries in bin/, which go test's cache knows nothing of.
# Some hold a sandbox's results to those of the host's Python.
test: lint build $(IMAGE)
	@scripts/need.sh python3 python3
	go test -exec $(AS_ROOT) -count=1 -p 2 -timeout 20m ./...

lint: $(LINTER)
	$(LINTER) run
	GOOS=darwin go vet ./cmd/numinous
	GOOS=windows go vet ./cmd/numinous

demo: build $(IMAGE)
	go build -o .cache/bin/ ./examples/demo
	$(AS_ROOT) .cache/bin/demo

# For example: make bench BENCHFLAGS='-rows create,exec -samples 200'
bench: build $(IMAGE) $(STOCK)
	go build -o .cache/bin/ ./bench
	$(AS_ROOT) .cache/bin/bench -runsc $(STOCK) $(BENCHFLAGS)

clean:
	rm -rf bin .cache

go:
	@scripts/install-go.sh .cache/go

$(IMAGE):
	scripts/test-image.sh $@

$(STOCK): | go
	scripts/stock-runsc.sh $(@D)

$(LINTER): | go
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
