GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_LINT_VERSION)

.PHONY: test demo lint race repeat

## test: every test that needs nothing but Go
test:
	go test ./...

## demo: print the reports of the three loops
demo:
	go test ./scenarios -count=1 -v -run '^TestDemo'

## lint: gofmt, go vet and golangci-lint, on tests too
lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); if [ -n "$$unformatted" ]; then echo "run gofmt on:"; echo "$$unformatted"; exit 1; fi
	go vet ./...
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	mv bin/golangci-lint $@
