// Package npm is the npm ecosystem: the lockfiles of npm, pnpm, yarn and bun,
// the registry protocol, and npm's hoisted node_modules.
//
// Other packages reach it through package all. npm's own tree is composed from the lockfile alone. The other
// managers lay theirs out in ways of their own. An arranger reproduces some of those, and for the rest the tool runs as a sealed step.
package npm

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/manifest"
)

// Ecosystem implements ecosystem.Ecosystem.
type Ecosystem struct {
	ecosystem.Defaults
	standIn
}

// Name returns the purl type.
func (Ecosystem) Name() string { return "npm" }

// lockfileNames has npm's last, since another manager's user may have run npm once. npm itself prefers the shrinkwrap.
var lockfileNames = []string{pnpmLock, bunLock, yarnLock, "npm-shrinkwrap.json", "package-lock.json", bunBinaryLock}

var traits = ecosystem.Traits{
	Lockfiles:   lockfileNames,
	Declaring:   []string{"package.json", pnpmWorkspace},
	Carry:       carried,
	Tools:       []string{"npm", "pnpm", "yarn", "bun"},
	Programs:    strings.Fields("node npx pnpx bunx corepack jest vitest mocha ava tsc tsx eslint prettier vite webpack"),
	Hooks:       huskyHooks,
	Follow:      follow,
	Resolver:    resolver{},
	Toolbox:     toolbox{},
	Downloaders: []string{"/corepack/dist/", "/corepack/shims/"},
	Runtime:     &nodeRuntime,
	Install:     installProject,
	Installed:   modules,
	Upward:      []string{modules},
	// Node's global folders, and where the package managers keep global packages and other releases of themselves.
	InHome: []string{
		".node_modules", ".node_libraries", ".npm/_npx", ".cache/node/corepack",
		".local/share/pnpm", ".yarn/bin", ".config/yarn/global", ".bun/bin", ".bun/install",
	},
	// Those of babel, webpack, Vite and TypeScript.
	Scratch:  []string{".cache", ".tmp", ".vite", ".vite-temp"},
	Redirect: redirectCaches,
	Editing:  editing,
	Refusals: ecosystem.ErrorJSON,
	Alone:    &alone,
	Runners:  parseRunner,

	Standalone: &standalone,

	GeneratedNames: []string{modules},
	PrefixMarks:    []string{"include/node", "lib/node_modules", "bin/yarn.js"},
	GlobalFolders:  []string{"/lib/node_modules"},
	Variables:      []string{"NODENV_ROOT", "VOLTA_HOME"},
	Runtimes:       []string{"node"},
	Stocking:       stocking,
	Mirror: ecosystem.Mirror{
		Path: "/npm", Clients: mirrorClients, Route: routeMirror, Relocating: []string{"npm"}, Explain: explain, Told: lastResorts,
		Audit: auditAt,
	},
	Recipes: []ecosystem.Recipe{{Marker: "package.json", Script: packScript, Outputs: "*.tgz", Hints: buildHints}},

	Rebuilding: &rebuilding,

	Shims: shims,

	Describe: aboutArchive,

	Comparing: &comparing,
}

// Traits implements ecosystem.Ecosystem.
func (Ecosystem) Traits() *ecosystem.Traits { return &traits }

func purlOf(name, version string, qualifiers ...string) string {
	return ecosystem.PURL("npm", name, version, qualifiers...)
}

// validName accepts what the registry has ever accepted, which is safe in a URL and a path.
func validName(name string) bool {
	parts := []string{name}
	if scoped, ok := strings.CutPrefix(name, "@"); ok {
		if parts = strings.Split(scoped, "/"); len(parts) != 2 {
			return false
		}
	}
	for _, part := range parts {
		if part == "" || part == "." || part == ".." || !ecosystem.Only(part, "-_.!~*'()") {
			return false
		}
	}
	return name[0] != '.' && name != modules
}

func validVersion(version string) bool {
	return version != "" && version[0] >= '0' && version[0] <= '9' && ecosystem.Only(version, "-.+")
}

// parseIntegrity returns the strongest digest in a Subresource Integrity string, and its SHA-1.
func parseIntegrity(sri string) (strong manifest.Digest, sha1 string, err error) {
	for token := range strings.FieldsSeq(sri) {
		algorithm, encoded, _ := strings.Cut(token, "-")
		encoded, _, _ = strings.Cut(encoded, "?")
		sum, decodeErr := base64.StdEncoding.DecodeString(encoded)
		digest, digestErr := manifest.ParseDigest(algorithm + ":" + hex.EncodeToString(sum))
		switch {
		case decodeErr == nil && algorithm == "sha1" && len(sum) == 20:
			sha1 = hex.EncodeToString(sum)
		case decodeErr != nil || digestErr != nil:
			return "", "", fmt.Errorf("its integrity %q is not a sha512, sha256 or sha1 digest", token)
		case strong.Algorithm() != "sha512":
			strong = digest
		}
	}
	return strong, sha1, nil
}

func integrityOf(d manifest.Digest) string {
	sum, _ := hex.DecodeString(d.Hex()) // validated when it was parsed
	return d.Algorithm() + "-" + base64.StdEncoding.EncodeToString(sum)
}
