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
    - misspell
    - nilerr
    - nolintlint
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
        - (net.Listener).Close
        - (*github.com/provgate/provgate/internal/treestore.Snapshot).Close
        - (*github.com/provgate/provgate/snapshots.Snapshot).Close
        - os.Remove
        - os.RemoveAll
        - syscall.Close
        - golang.org/x/sys/unix.Close
    depguard:
      rules:
        manifest-is-the-base:
          files: ["**/manifest/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/provgate/provgate/internal/metablock]
          deny:
            - { pkg: github.com/provgate/provgate, desc: manifest imports nothing of provgate's }
        sandbox-knows-no-packages:
          files: ["**/internal/sandbox/**", "!$test"]
          list-mode: lax
          allow: [github.com/provgate/provgate/internal/problem, github.com/provgate/provgate/internal/sandbox]
          deny:
            - { pkg: github.com/provgate/provgate, desc: the sandbox knows no packages and decides nothing }
        # The layers, from the top down. Each rule names who may import a layer, so a new package starts at the bottom.
        only-commands-import-features:
          files: ["!**/{cmd,bench}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/build, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/bundle, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/mirror, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/plugin, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/sbom, desc: it lies above this package }
        only-features-import-run:
          files: ["!**/{cmd,bench}/**", "!**/internal/{build,bundle,mirror,plugin,sbom}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/run$, desc: it lies above this package }
        only-runs-import-session-and-gate:
          files: ["!**/{cmd,bench}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/session, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/gate, desc: it lies above this package }
        only-sessions-import-the-steps:
          files: ["!**/{cmd,bench,materialize}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit,session}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/approve, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/compare, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/compose, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/imagefile, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/osv, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/runlog, desc: it lies above this package }
        who-imports-project:
          files: ["!**/{cmd,bench,materialize}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,session,imagefile}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/project, desc: it lies above this package }
        who-imports-trust:
          files: ["!**/{cmd,bench,tufrepo}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit,session,approve}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/trust, desc: it lies above this package }
        who-imports-sandbox:
          files: ["!**/{cmd,bench}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit,session,project,sandbox}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/sandbox, desc: it lies above this package }
        who-imports-ecosystems:
          files: ["!**/{cmd,bench}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit,session,approve,compare,compose,gate,imagefile,project,ecosystem,fetch}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/ecosystem, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/fetch, desc: it lies above this package }
        who-imports-the-store-and-registries:
          files: ["!**/{cmd,bench,materialize,snapshots}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit,session,approve,compare,compose,gate,imagefile,project,ecosystem,fetch}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/provenance, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/treestore, desc: it lies above this package }
            - { pkg: github.com/provgate/provgate/internal/upstream, desc: it lies above this package }
        who-imports-policy:
          files: ["!**/{cmd,bench}/**", "!**/internal/{build,bundle,mirror,plugin,sbom,run,admit,session,approve,compare,compose,gate,imagefile,project,ecosystem,fetch,osv,trust}/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/policy, desc: it lies above this package }
        public-packages-wrap-internal-ones:
          files: ["**/internal/**", "**/cmd/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/materialize, desc: use internal/compose }
            - { pkg: github.com/provgate/provgate/snapshots, desc: use internal/treestore }
            - { pkg: github.com/provgate/provgate/tufrepo, desc: use internal/trust }
        # The mirror's client settings need cargo and deb by name.
        ecosystems-are-reached-through-all:
          files: ["!**/internal/ecosystem/all/**", "!**/internal/mirror/**", "!$test"]
          deny:
            - { pkg: github.com/provgate/provgate/internal/ecosystem/cargo, desc: use internal/ecosystem/all }
            - { pkg: github.com/provgate/provgate/internal/ecosystem/deb, desc: use internal/ecosystem/all }
            - { pkg: github.com/provgate/provgate/internal/ecosystem/gomod, desc: use internal/ecosystem/all }
            - { pkg: github.com/provgate/provgate/internal/ecosystem/maven, desc: use internal/ecosystem/all }
            - { pkg: github.com/provgate/provgate/internal/ecosystem/npm, desc: use internal/ecosystem/all }
            - { pkg: github.com/provgate/provgate/internal/ecosystem/pypi, desc: use internal/ecosystem/all }
        no-client-with-a-trust-root-of-its-own:
          list-mode: lax
          allow: [github.com/theupdateframework/go-tuf/v2]
          deny:
            - { pkg: github.com/theupdateframework/go-tuf, desc: use go-tuf/v2 }
            - { pkg: github.com/sigstore/sigstore/pkg/tuf, desc: it wraps the old go-tuf client }
            - { pkg: github.com/sigstore/sigstore/pkg/fulcioroots, desc: it fetches roots with the old go-tuf client }
            - { pkg: github.com/sigstore/cosign/v2/cmd, desc: cosign's commands fetch their own roots }
        only-clients-of-the-network-and-servers-speak-http:
          files: ["!**/internal/upstream/**", "!**/internal/gate/**", "!**/internal/objects/**", "!**/internal/mirror/**", "!**/bench/**", "!**/internal/testregistry/**", "!$test"]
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

formatters:
  enable: [gofmt]
