LINT_VERSION := v2.15.0
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/saltwire
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
SALT := 3008.7 3007.17 3006.30 3006.12 3007.1
PLATFORMS := linux/amd64 linux/arm linux/mips darwin/arm64 windows/amd64 freebsd/amd64

.PHONY: test tools lint unit interop soak bench build cross

# Everything that CI runs.
test: tools lint unit interop

# Installs the linter and the Salt releases into the user's cache folder.
tools: $(LINT)
	go run ./internal/saltlab/install $(SALT)

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

lint: $(LINT)
	go vet -tags salt ./...
	$(LINT) run

unit:
	go test -race ./...

# The tests against real Salt.
interop:
	go test -race -tags salt -timeout 18m -parallel 4 ./internal/interop

# The long scenarios at their full size.
soak: tools
	SALTWIRE_SOAK=1 go test -tags salt -timeout 3h -p 1 ./...

# Measures us beside Salt, and redraws the chart. It takes about half an hour.
bench:
	go run ./internal/bench -chart docs/performance.svg

# Static starter binaries in bin/.
build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o bin/ ./examples/...

cross:
	for p in $(PLATFORMS); do CGO_ENABLED=0 GOOS=$${p%/*} GOARCH=$${p#*/} go build ./examples/... ./salttest || exit; done
