version: "2"

run:
  build-tags: [corpus]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      # Deferred on what was only read, or is being thrown away.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (io/fs.File).Close
        - (*io.PipeReader).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (net.Conn).Close
        - (*net.conn).Close
        - (net.Listener).Close
        - (*github.com/provgate/provgate/internal/shim.Folder).Close
        - (*github.com/provgate/provgate/internal/treestore.Snapshot).Close
        - (*github.com/provgate/provgate/snapshots.Snapshot).Close
        - os.Remove
        - os.RemoveAll
        - syscall.Close
        - golang.org/x/sys/unix.Close
    lll:
      line-length: 140
    revive:
      rules:
        - name: package-comments
        - name: exported
          arguments: [disableStutteringCheck]
    # Imports within provgate are held to the table of floors in docs/architecture.md, by a test.
    depguard:
      rules:
        no-client-with-a-trust-root-of-its-own:
          list-mode: lax
          allow: [github.com/theupdateframework/go-tuf/v2]
          deny:
            - { pkg: github.com/theupdateframework/go-tuf, desc: use go-tuf/v2 }
            - { pkg: github.com/sigstore/sigstore/pkg/tuf, desc: it wraps the old go-tuf client }
            - { pkg: github.com/sigstore/sigstore/pkg/fulcioroots, desc: it fetches roots with the old go-tuf client }
            - { pkg: github.com/sigstore/cosign/v2/cmd, desc: cosign's commands fetch their own roots }
        only-clients-of-the-network-and-servers-speak-http:
          files: ["!**/internal/upstream/**", "!**/internal/gate/**", "!**/internal/objects/**", "!**/internal/mirror/**", "!**/internal/queue/**", "!**/internal/webhook/**", "!**/bench/**", "!**/internal/testregistry/**", "!$test"]
          deny:
            - { pkg: net/http$, desc: reach registries through internal/upstream }
    # depguard sees only imports, and these functions share their packages with the verifiers.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^cosign\.(TrustedRoot|GetRekorPubs|GetCTLogPubs|GetTSACerts)$
          pkg: ^github\.com/sigstore/cosign/
          msg: it goes to the network past --offline and the policy; take the roots from internal/provenance
        - pattern: ^root\.(FetchTrustedRoot|NewLiveTrustedRoot|FetchSigningConfig)\w*$
          pkg: ^github\.com/sigstore/sigstore-go/
          msg: it goes to the network past --offline and the policy; take the roots from internal/provenance
  exclusions:
    rules:
      # A test's helper that fails shows up in the assertion that follows.
      - { path: _test\.go, linters: [errcheck] }
      # Tests quote scripts and files as they are.
      - { path: _test\.go, linters: [lll] }

formatters:
  enable: [gofmt]
