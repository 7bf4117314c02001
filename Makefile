export CGO_ENABLED := 0
PREFIX ?= $(HOME)/.local

.PHONY: build install demo test corpus latest oldest fuzz lint bench dist

build:
	go build -trimpath -ldflags='-s -w' -o bin/provgate ./cmd/provgate

install: build
	install -D bin/provgate $(PREFIX)/bin/provgate

demo: build
	go run ./examples/demo

# testsIn gives a pattern for the tests in some files of e2e.
testsIn = ^($(shell sed -n 's/^func \(Test[A-Za-z0-9]*\).*/\1/p' $(1:%=e2e/%_test.go) | paste -sd'|'))$$

# These are about registries and formats, in which the user makes no difference.
ONCE := registries lockfiles npm_logins verdaccio python_files python_logins python_devpi compiled_settings

# Go's test cache cannot see the binary that e2e builds, hence -count=1.
# Property tests start from a fixed seed. As root, the end-to-end tests run a second time as an unprivileged user,
# and the slow ones, named Real or Slow, run only then. So do those in ONCE.
test: export RAPID_SEED ?= 1
test:
	go test -count=1 -timeout 25m $$([ "$$(id -u)" = 0 ] && echo -skip '^Test(Real|Slow)|$(call testsIn,$(ONCE))') ./...
	if [ "$$(id -u)" = 0 ]; then PROVGATE_TEST_UID=65534 go test -count=1 -timeout 25m ./e2e; fi

# The tests over the public data in the folder that PROVGATE_CORPUS names. Their names keep them apart from those of make test.
corpus:
	go test -count=1 -timeout 25m -tags corpus -run '^TestCorpus' \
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
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' internal | sed 's|/[^/]*:func | |' | grep -E '$(FUZZ)' | { \
		while read -r package target; do \
			echo "$$target"; go test -c -gcflags='./...=-d=libfuzzer' -o bin/fuzz.test ./$$package && \
			(cd $$package && $(CURDIR)/bin/fuzz.test -test.run '^$$' -test.fuzz "^$$target\$$" -test.fuzztime $(FUZZTIME) \
				-test.fuzzminimizetime 10x -test.fuzzcachedir $(CURDIR)/bin/fuzz-corpus) || failed="$$failed $$target"; \
		done; test -z "$$failed" || { echo "failed:$$failed"; exit 1; }; }

lint:
	go vet ./...
	GOOS=darwin go vet ./cmd/provgate
	GOARCH=arm64 go vet ./internal/sandbox/...
	golangci-lint run

bench: build
	go run ./bench $(ROWS)

# The release of the last commit, with checksums and provenance. provgate rebuild dist/FILE checks one.
dist: build
	bin/provgate build --approve
