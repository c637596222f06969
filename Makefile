PREFIX ?= $(HOME)/.local

# Every step compiles with the same settings, so that they share the build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)

PROGRAMS := farhand farhand-agent farhand-relay farhand-runner

.PHONY: build install run tools lint test bench clean

build: console
	go build -o bin/ $(PROGRAMS:%=./cmd/%)

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install $(PROGRAMS:%=bin/%) "$(DESTDIR)$(PREFIX)/bin"

# A shell in this folder through a local relay and runner, or CMD='…'.
run: build
	@.ci/tools sandbox
	@bin/farhand up -- $(or $(value CMD),"$${SHELL:-/bin/sh}")

tools:
	@.ci/tools

lint: tools console-lint
	go vet ./...
	.tools/bin/golangci-lint run
	GOOS=darwin GOARCH=arm64 go build -gcflags='all=-N -l -dwarf=false' ./...

# The race detector needs cgo. The programs under test are built without it.
test: tools build
	CGO_ENABLED=1 go test -race -gcflags=all=-dwarf=false -vet=off -count=1 -timeout=13m ./...

# Release files in dist/. Takes VERSION, TARGETS, FORMATS and DIST.
.PHONY: dist
dist: console
	@.ci/tools packager
	cmd/packaging/dist.sh

bench: build
	e2e/bench/run.sh $(BENCH)
	go test -run '^$$' -bench . ./runner/sandbox

.PHONY: console console-lint
CONSOLE := relay/web/app

ifeq ($(shell command -v npm),)
console console-lint:
	@echo "npm is missing, so the web console is left out" >&2
else
console: relay/web/dist/index.html

console-lint: $(CONSOLE)/node_modules/.package-lock.json
	cd $(CONSOLE) && npm run --silent lint
endif

relay/web/dist/index.html: $(CONSOLE)/node_modules/.package-lock.json $(CONSOLE)/build.js $(shell find $(CONSOLE)/src $(CONSOLE)/public)
	cd $(CONSOLE) && node build.js

$(CONSOLE)/node_modules/.package-lock.json: $(CONSOLE)/package-lock.json
	cd $(CONSOLE) && npm ci --loglevel=error

clean:
	rm -rf bin dist relay/web/dist/*

# The tests that CI runs briefly, at full size: a thousand faults, a thousand sessions, long silences.
.PHONY: soak
soak: tools build
	FARHAND_SOAK=1 go test -v -count=1 -timeout=2h -parallel=4 ./e2e \
		-run 'TestFaults|TestSessionsLeaveNothing|TestASleepingLaptop|TestBehindNginx|TestCommandsAndPipes|TestTerminals|TestAGibibyte'
	FARHAND_SOAK=1 go test -count=1 -timeout=1h ./runner/screen

# 10,000 runners and 1,000 sessions on one relay. It needs 12,000 open files and about 4 GB of memory.
.PHONY: load
load: build
	FARHAND_SOAK=1 go test -count=1 -timeout=30m -v ./e2e/load
