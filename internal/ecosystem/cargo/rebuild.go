package cargo

import (
	"cmp"
	"io/fs"
	"path"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
)

const vcsFile = ".cargo_vcs_info.json"

var rebuilding = ecosystem.Rebuilding{
	Artifacts: "*.crate",
	Claims:    releaseClaims,
	Declared:  declaredIn,
	Scripts:   rebuildScripts,
	Normalisations: []compare.Normalisation{
		{Name: "cargo-manifest", Members: "*/" + manifestFile, Apply: explicitManifest},
		{Name: "cargo-library-lock", Members: "*/" + lockFile, Apply: withoutLibraryLock},
		{Name: "cargo-vcs-info", Members: "*/" + vcsFile, Apply: onlyCommit},
	},
}

// A vcsInfo is cargo's note of where it packed a crate.
type vcsInfo struct {
	Git struct {
		Commit string `json:"sha1"`
		Dirty  bool   `json:"dirty,omitzero"`
	} `json:"git"`
	// Folder is empty at the repository's root. Older cargos do not write it.
	Folder *string `json:"path_in_vcs,omitzero"`
}

func releaseClaims(_ *ecosystem.Pin, files *treestore.Unit) ecosystem.Claims {
	described, _ := ecosystem.ReadUnitFile(files, manifestFile) // without it, nothing is claimed
	noted, _ := ecosystem.ReadUnitFile(files, vcsFile)          // likewise
	return claimsOf(described, noted)
}

// treePage matches what a link to a folder adds to the address of its repository.
var treePage = text.Pattern(`^(\w+://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/[^/]+/?(.*)$`)

func claimsOf(described, noted []byte) (claimed ecosystem.Claims) {
	var declared table
	_ = ecosystem.DecodeTOML(described, &declared) // a broken one claims nothing
	if address := strings.TrimRight(declared.table("package").text("repository"), "/"); address != "" {
		claimed = ecosystem.Claims{Repository: address, RepositoryIn: manifestFile}
	}
	if page := treePage().FindStringSubmatch(claimed.Repository); page != nil {
		claimed.Repository = page[1]
		claimed.Folder = page[2]
	}
	var info vcsInfo
	if json.Unmarshal(noted, &info) != nil || !ecosystem.IsCommit(info.Git.Commit) {
		return claimed
	}
	claimed.Commit = info.Git.Commit
	claimed.CommitIn = vcsFile
	if info.Folder != nil {
		claimed.Folder = cmp.Or(*info.Folder, ".")
	}
	return claimed
}

// onlyCommit drops whether the publisher's folder had changes, since the comparison shows any that were packed,
// and the path, which only says where to look.
func onlyCommit(m compare.Member) []byte {
	const longest = 512
	var info vcsInfo
	if len(m.Content) > longest || json.Unmarshal(m.Content, &info, json.RejectUnknownMembers(true)) != nil {
		return m.Content
	}
	info.Git.Dirty = false
	info.Folder = nil
	plain, _ := json.Marshal(info) // it was read from JSON
	return plain
}

func (t table) text(key string) string {
	value, _ := t[key].(string)
	return value
}

// manifestIn is nil for a folder with no Cargo.toml that can be read. A repository may keep broken ones for its tests.
func manifestIn(source fs.FS, folder string) (declared table) {
	content, err := fs.ReadFile(source, path.Join(folder, manifestFile))
	if err != nil || ecosystem.DecodeTOML(text.TrimBOM(content), &declared) != nil {
		return nil
	}
	return declared
}

func declaredIn(source fs.FS, name string) (found []ecosystem.Declaration, err error) {
	files, err := doublestar.Glob(source, "**/"+manifestFile, doublestar.WithNoFollow())
	for _, file := range files {
		folder := path.Dir(file)
		if own := manifestIn(source, folder).table("package"); strings.EqualFold(own.text("name"), name) {
			found = append(found, ecosystem.Declaration{Folder: folder, Version: declaredVersion(source, folder, own)})
		}
	}
	return found, err
}

// declaredVersion follows a version that is inherited to the workspace's root.
func declaredVersion(source fs.FS, folder string, own table) string {
	if own.table("version") == nil {
		return own.text("version")
	}
	for root := path.Join(folder, own.text("workspace")); fs.ValidPath(root); root = path.Join(root, "..") {
		if workspace := manifestIn(source, root).table("workspace"); workspace != nil {
			return workspace.table("package").text("version")
		}
	}
	return ""
}

// leaveRepository is needed since its rust-toolchain.toml may name a toolchain that is not installed, and nothing is compiled.
const leaveRepository = `root=$PWD
cd "$(mktemp -d)"
`

func rebuildScripts(c ecosystem.Checkout) ([]ecosystem.BuildScript, error) {
	file := path.Join(c.Folder, manifestFile)
	name := manifestIn(c.Files, c.Folder).table("package").text("name")
	if !validName(name) {
		return nil, problem.Fail("%s declares no crate", file)
	}
	pack := "cargo package --no-verify --allow-dirty --target-dir . --package=" + name + ` --manifest-path "$root"/` + shellescape.Quote(file)
	// A library's lockfile is not compared, so it does no harm that its dependencies cannot be locked any more, once yanked.
	if !mayHaveProgram(c.Files, c.Folder) {
		pack += " ||\n\t" + pack + " --exclude-lockfile"
	}
	return []ecosystem.BuildScript{{What: "cargo package", Text: leaveRepository + pack + "\n" + `mv package/*.crate "$OUT"` + "\n"}}, nil
}

func mayHaveProgram(source fs.FS, folder string) bool {
	has := func(name string) bool {
		_, err := fs.Stat(source, path.Join(folder, name))
		return err == nil
	}
	return manifestIn(source, folder)["bin"] != nil || has("src/main.rs") || has("src/bin")
}
