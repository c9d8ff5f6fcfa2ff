GOLANGCI_LINT_VERSION := 2.12.2
ACTIONLINT_VERSION := 1.7.12
LINTERS := $(CURDIR)/bin/linters-$(GOLANGCI_LINT_VERSION)-$(ACTIONLINT_VERSION)
# Modules of their own, whose dependencies users should not inherit.
MODULES := examples/site-operator reports/parsers

SEEDS ?= 20
REPEAT ?= 100
FUZZTIME ?= 3m

# Target lint vets everything. Doing it again would take minutes from a cold cache.
GO_TEST := go test -vet=off
LIVE := KUBESETTLE_CONFORMANCE=1 $(GO_TEST) -count=1 -timeout 90m
PARSERS := internal/sim/apiserver:FuzzPath internal/sim/apiserver:FuzzBody internal/files/manifest:FuzzRead \
	cmd/kubesettle/internal/scenariofile:FuzzRead internal/gen/casefile:FuzzDecode reports:FuzzRead \
	internal/sim/platform/platformfile:FuzzRead internal/trace:FuzzReplay internal/trace/redact:FuzzScrub \
	internal/run/process:FuzzErrorIn internal/live/auditlog:FuzzRead internal/live/audit:FuzzAudit
# Only this module's code guides the search, so its dependencies need no second build.
FUZZ_BUILD := $(GO_TEST) -c -gcflags='github.com/kubesettle/kubesettle/...=-d=libfuzzer'
FUZZ_FLAGS = -test.fuzztime $(FUZZTIME) -test.fuzzcachedir $(CURDIR)/bin/fuzz-cache

.PHONY: test demo lint examples newest control-plane conformance browser seeds race-build race fuzz fuzz-parsers cross cross-types bench

# Linking takes half of the tests' time. It is faster if the linker collects garbage less often, and without kustomize's
# Go plugins, which kubesettle never loads: with them, the linker keeps unused code and has to call the C compiler.
FAST_LINK := -toolexec 'env GOGC=400' -tags kustomize_disable_go_plugin_support

# SLOW=1 adds the slowest tests.
test:
	$(GO_TEST) $(FAST_LINK) $(if $(SLOW),-timeout 30m,-short) ./...

demo:
	@$(GO_TEST) ./scenarios -count=1 -v -run '^TestDemo'

# Collecting garbage less often makes the compiler and the linters a sixth faster. Tests keep Go's default.
lint cross race-build: export GOGC = 400

lint: $(LINTERS)
	@unformatted=$$(gofmt -l .); if [ -n "$$unformatted" ]; then echo "run gofmt on:"; echo "$$unformatted"; exit 1; fi
	for module in . $(MODULES); do (cd $$module && go vet ./... && $(LINTERS)/bin/golangci-lint run ./...) || exit 1; done
	$(LINTERS)/bin/actionlint .github/workflows/*.yml examples/*/.github/workflows/*.yml

examples:
	for module in $(MODULES); do go -C $$module test -vet=off ./... || exit 1; done
	scripts/check-readme.sh
	scripts/check-tutorial.sh

# go.mod has the oldest versions that will do. A user on the newest controller-runtime gets
# the Kubernetes modules that it requires, beside older ones that only kubesettle needs.
newest:
	mkdir -p bin && cp go.mod bin/newest.mod && cp go.sum bin/newest.sum
	go get -modfile=bin/newest.mod sigs.k8s.io/controller-runtime@v0.25.3
	go run ./scripts/typecheck -mod=mod -modfile=bin/newest.mod

control-plane:
	scripts/install-control-plane.sh

# SHORT=-short takes a sample of the generated objects, one form of each of the three loops, and fewer packages.
conformance: control-plane
	$(LIVE) -run Live $(SHORT) ./conformance ./scenarios ./cmd/kubesettle ./admission \
		$(if $(SHORT),,./internal/sim/dynamicadmission/webhooks ./internal/sim/dynamicadmission/policies ./harness ./internal/envtest/binaries ./internal/gen/specgen ./internal/live/learn)

browser:
	$(LIVE) -run Live ./reports

seeds:
	$(GO_TEST) ./scenarios -count=1 -timeout 90m -run '^Test(ThreeLoops|Catalogue|LookAlikes|MapOrder|FuzzRediscovers)' \
		-seeds $(SEEDS) -fuzz-seeds $(SEEDS) -map-runs $$(($(SEEDS) * 5))

race-build:
	go list -race -export -deps -test ./harness ./scenarios >/dev/null

race: race-build
	$(GO_TEST) -race -count=1 -timeout 90m ./harness -run 'Parallel$$'
	$(GO_TEST) -race -count=1 -timeout 90m ./scenarios -run '^TestOneSeed' -repeat $(REPEAT)

fuzz:
	$(FUZZ_BUILD) -o bin/scenarios.fuzz ./scenarios
	$(if $(SHORT),,cd scenarios && ../bin/scenarios.fuzz -test.run '^TestGoFuzzRediscovers$$' -test.v -fuzz-time $(FUZZTIME))
	cd scenarios && for target in FuzzPullSecrets FuzzAutopilot FuzzWipedDefault; do \
		../bin/scenarios.fuzz -test.run '^$$' -test.fuzz "^$$target$$" $(FUZZ_FLAGS) || exit 1; done

fuzz-parsers:
	for parser in $(PARSERS); do $(FUZZ_BUILD) -o bin/parser.fuzz ./$${parser%:*} && \
		(cd $${parser%:*} && $(CURDIR)/bin/parser.fuzz -test.run '^$$' -test.fuzz "^$${parser#*:}$$" $(FUZZ_FLAGS)) || exit 1; done

cross:
	for target in darwin/arm64 windows/amd64; do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go build -gcflags='all=-N -l -dwarf=false' -o /dev/null ./cmd/kubesettle || exit 1; done
	GOARCH=arm64 go build ./internal/run/sandbox ./internal/run/gostack

# This takes seconds, where cross takes minutes from a cold cache.
cross-types:
	go build -o bin/typecheck ./scripts/typecheck
	for target in darwin/arm64 windows/amd64 linux/arm64; do GOOS=$${target%/*} GOARCH=$${target#*/} bin/typecheck || exit 1; done

bench: control-plane
	$(GO_TEST) ./internal/live/audit -run '^$$' -bench LargeLog -benchtime 1x -timeout 90m
	$(GO_TEST) -c -o bin/bench.test ./benchmarks
	cd benchmarks && bench='../bin/bench.test -test.run ^$$ -test.bench' && \
		$$bench 'Start|GetUpdate' && $$bench 'Verdict|Matrix' -test.benchtime 1x && $$bench Fuzz -test.benchtime 1x -test.cpu 1 && \
		$$bench Scale -test.benchtime 1x && $$bench FirstRun -test.benchtime 1x

$(LINTERS):
	micromamba create -y -q -p $@ -c conda-forge golangci-lint=$(GOLANGCI_LINT_VERSION) actionlint=$(ACTIONLINT_VERSION)
