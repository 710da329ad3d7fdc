LINT_VERSION := v2.15.0
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/saltwire
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
SALT := 3008.7 3007.17 3006.30 3006.12 3007.1
PLATFORMS := linux/arm linux/mips darwin/arm64 windows/amd64 freebsd/amd64
FUZZTIME := 5m
# The compiler and the linter take a quarter less time with more memory. The tests keep Go's default.
ROOMY := GOGC=400
PORTABLE := $(addprefix ./examples/,master minion client key run events api syndic swarm) ./salttest

.PHONY: test checks lab lint cross unit interop fuzz soak bench bench-wide build

# Everything that CI runs. The tests against real Salt wait a lot, so the compiling goes on beside them.
test:
	$(MAKE) -j2 lab unit
	$(MAKE) -j2 interop checks

checks:
	$(MAKE) -j1 lint cross

# Installs Salt and nats-server into the user's cache folder, and as root the missing packages of Debian.
lab:
	$(ROOMY) go run ./internal/lab/saltlab/install $(SALT) nats servers

$(LINT):
	$(ROOMY) GOBIN=$(@D) nice go install -gcflags=all=-dwarf=false -ldflags=-w github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

lint: $(LINT)
	$(ROOMY) nice go vet -tags salt,haproxy ./...
	$(ROOMY) nice $(LINT) run

# Shows only that the code builds for the platforms that are not run, so it spares the optimiser.
cross:
	for p in $(PLATFORMS); do \
		$(ROOMY) CGO_ENABLED=0 GOOS=$${p%/*} GOARCH=$${p#*/} nice go build -gcflags='all=-N -l -dwarf=false' $(PORTABLE) || exit; \
	done

unit:
	$(ROOMY) go build -race ./...
	go test -race -vet=off ./...

# The tests against real Salt.
interop:
	go test -race -vet=off -tags salt -timeout 40m -parallel 5 ./internal/lab/interop
	go test -race -vet=off -tags salt -run 'OfSalt|AsSalt' ./minion/... ./client/cli
	go test -race -vet=off -tags salt -run Soak ./internal/lab/faults

# Each fuzz target in turn. Left alone, Go would spend most of the time on shrinking inputs that did not fail.
fuzz:
	grep -rE '^func Fuzz' --include='*_test.go' . | sed -E 's|^(.*)/[^/]*:func (Fuzz\w*).*|\1 \2|' | while read -r dir name; do \
		echo "$$dir $$name"; \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x $$dir || exit; \
	done

# The long scenarios at their full size. It takes about an hour.
soak: lab
	SALTWIRE_SOAK=1 go test -tags salt -timeout 3h -p 1 -parallel 2 ./...

# Measures the work that has a goal beside Salt, three times, and redraws the chart. It takes about 45 minutes.
bench: lab
	go run ./internal/lab/bench -chart docs/performance.svg

# Measures all other work, once. It takes about 20 minutes.
bench-wide: lab
	go run ./internal/lab/bench -wide -rounds 1

# Static starter binaries in bin/.
build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o bin/ ./examples/...
