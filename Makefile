export CGO_ENABLED := 0
PREFIX ?= $(HOME)/.local
BUILD_FLAGS ?= -trimpath -ldflags='-s -w'
# make lint runs all of go vet. The part that go test would run reads every library again.
TEST_FLAGS ?= -count=1 -timeout 40m -vet=off

.PHONY: build install demo test corpus latest oldest fuzz lint bench dist

build:
	sh release/compile.sh bin/provgate $(BUILD_FLAGS)

install: build
	install -D bin/provgate $(PREFIX)/bin/provgate

demo: build
	go run ./examples/demo

# testsIn gives a pattern for the tests in some files of e2e.
testsIn = ^($(shell sed -n 's/^func \(Test[A-Za-z0-9]*\).*/\1/p' $(1:%=e2e/%_test.go) | paste -sd'|'))$$

# These are about what a sandbox sees and may do, and about the store, where being root makes a difference.
AS_ROOT := analyze build chain concurrent export git home image_run incidents installers network npm paths plugin \
	runsc sandbox scripts state storage store summary terminal tools trust

# Go's test cache cannot see the binary that e2e builds, hence -count=1. Property tests start from a fixed seed.
# Root runs the end-to-end tests as an unprivileged user, and then the quick ones in AS_ROOT as itself, always on the disk.
test: export RAPID_SEED ?= 1
test:
	$$([ "$$(id -u)" = 0 ] && echo env PROVGATE_TEST_UID=65534) go test $(TEST_FLAGS) ./...
	if [ "$$(id -u)" = 0 ]; then \
		PROVGATE_TEST_WORLDS= go test $(TEST_FLAGS) -run '$(call testsIn,$(AS_ROOT))' -skip '^Test(Real|Slow)' ./e2e; fi

# The tests over the public data in the folder that PROVGATE_CORPUS names. Their names keep them apart from those of make test.
corpus:
	go test -count=1 -timeout 25m -vet=off -tags corpus -run '^TestCorpus' \
		$$(grep -rl --include='*_test.go' '^func TestCorpus' . | xargs -n1 dirname | sort -u)

# The ecosystems' tests, against whatever is newest today, or against the oldest releases that are supported.
SUITE := npm managers record python golang cargo
latest oldest:
	bash .ci/toolset $@
	PROVGATE_TEST_TOOLS=$(CURDIR)/.tools/$@/bin go test -count=1 -timeout 25m -run '$(call testsIn,$(SUITE))' ./e2e

# An input that fails is saved in the package's testdata/fuzz, and is a test from then on.
# go test -fuzz would track coverage in every library too, and minimise each new input at length: ten times fewer runs.
FUZZTIME ?= 2m
FUZZ ?= .
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | sed 's|/[^/]*:func | |' | grep -E '$(FUZZ)' | LC_ALL=C sort | { \
		while read -r package target; do \
			if [ "$$package" != "$$compiled" ]; then \
				compiled=$$package; rm -f bin/fuzz.test; go test -c -gcflags='./...=-d=libfuzzer' -o bin/fuzz.test ./$$package; \
			fi; \
			echo "$$target"; \
			(cd $$package && $(CURDIR)/bin/fuzz.test -test.run '^$$' -test.fuzz "^$$target\$$" -test.fuzztime $(FUZZTIME) \
				-test.fuzzminimizetime 10x -test.fuzzcachedir $(CURDIR)/bin/fuzz-corpus) || failed="$$failed $$target"; \
		done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }; }

# The linters' cache names files by their paths. Shared with another checkout, it reports that one's files, without their exceptions.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	go vet ./...
	go run ./internal/structure/typecheck darwin arm64 ./cmd/provgate
	go run ./internal/structure/typecheck linux arm64 ./cmd/provgate ./internal/sandbox/...
	golangci-lint run

bench: build
	go run ./bench $(ROWS)

# The release of the last commit, with checksums and provenance. provgate rebuild dist/FILE checks one.
dist: build
	bin/provgate build --approve
