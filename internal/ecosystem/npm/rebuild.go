package npm

import (
	"cmp"
	"io/fs"
	"path"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/upstream"
)

var rebuilding = ecosystem.Rebuilding{
	Artifacts:      "*.tgz",
	Claims:         claimsOf,
	Declared:       declaredIn,
	Scripts:        buildScripts,
	Normalisations: normalisations,
}

// An origin is the fields of a release that say where it was made. Each has had several forms, and none may fail an approval.
type origin struct {
	Repository any `json:"repository"`
	GitHead    any `json:"gitHead"`
	NpmVersion any `json:"_npmVersion"`
}

// claimsOf prefers the registry's metadata, to which npm adds the commit as it publishes.
func claimsOf(pin *ecosystem.Pin, files *treestore.Unit) ecosystem.Claims {
	var listed dist
	if pin.Listed != nil {
		listed, _ = pin.Listed.Claims.(dist)
	}
	var packed origin
	document, _ := ecosystem.ReadUnitFile(files, "package.json") // then it claims nothing
	_, _ = decodePackageJSON(document, &packed)
	return mergeClaims(listed.origin.claims("the registry's metadata"), packed.claims("package.json"))
}

func mergeClaims(first, second ecosystem.Claims) ecosystem.Claims {
	return ecosystem.Claims{
		Repository:   cmp.Or(first.Repository, second.Repository),
		RepositoryIn: cmp.Or(first.RepositoryIn, second.RepositoryIn),
		Commit:       cmp.Or(first.Commit, second.Commit),
		CommitIn:     cmp.Or(first.CommitIn, second.CommitIn),
		Folder:       cmp.Or(first.Folder, second.Folder),
		Tools:        first.Tools,
	}
}

func (o origin) claims(document string) (claims ecosystem.Claims) {
	repository := o.Repository
	if list, _ := repository.([]any); len(list) > 0 {
		repository = list[0]
	}
	address, folder := claimedRepository(worded(repository, "url"))
	if address != "" {
		claims.Repository = address
		claims.RepositoryIn = "repository in " + document
	}
	folder = path.Clean(strings.Trim(cmp.Or(textIn(repository, "directory"), folder), "/"))
	if fs.ValidPath(folder) && folder != "." {
		claims.Folder = folder
	}
	if commit, _ := o.GitHead.(string); ecosystem.IsCommit(commit) {
		claims.Commit = commit
		claims.CommitIn = "gitHead in " + document
	}
	if version, _ := o.NpmVersion.(string); isExact(version) {
		claims.Tools = map[string]string{"npm": version}
	}
	return claims
}

// claimedRepository returns the address that git takes for any of npm's spellings, and the folder that a link to a web page names.
func claimedRepository(spelled string) (address, folder string) {
	spelled, _, _ = strings.Cut(strings.TrimSpace(spelled), "#")
	spelled = strings.Replace(spelled, "://www.", "://", 1)
	service, rest, _ := strings.Cut(spelled, ":")
	first, _, _ := strings.Cut(spelled, "/")
	switch {
	case isShortcut(spelled):
		spelled = "https://" + hostedShortcuts[service] + "/" + rest
	case service == "gist":
		spelled = "https://gist.github.com/" + path.Base(rest) + ".git"
	case strings.Contains(first, ":") || !ecosystem.Only(first, "-_.") || strings.HasPrefix(first, "."):
	case strings.Contains(first, "."):
		spelled = "https://" + spelled
	case strings.Count(spelled, "/") == 1 && first != "":
		spelled = "https://" + hostedShortcuts["github"] + "/" + spelled
	}
	repository := ecosystem.NamedRepository(spelled)
	if repository.IsRemote() && isHosted(repository) {
		repository, folder = hostedRepository(repository)
	}
	if !repository.IsRemote() {
		return "", ""
	}
	return string(repository), folder
}

// hostedRepository uses https, which needs no login. The services no longer speak git's own protocol.
func hostedRepository(repository upstream.Repository) (_ upstream.Repository, folder string) {
	host, _, _ := strings.Cut(repository.Key(), "/")
	_, rest, _ := strings.Cut(string(repository), host)
	if rest == "" {
		rest = strings.TrimPrefix(repository.Key(), host) // the host was written with capitals
	}
	parts := strings.Split(strings.Trim(rest, ":/"), "/")
	for at := 2; at < len(parts); at++ {
		// Only GitLab has groups within groups. Its pages start with "-".
		if host == hostedShortcuts["gitlab"] && parts[at] != "-" && parts[at] != "tree" {
			continue
		}
		page := strings.SplitN(strings.TrimPrefix(path.Join(parts[at:]...), "-/"), "/", 3)
		if len(page) == 3 {
			folder = page[2] // after the kind of page and the branch
		}
		parts = parts[:at]
	}
	return upstream.Repository("https://" + host + "/" + strings.TrimSuffix(strings.Join(parts, "/"), ".git") + ".git"), folder
}

// declaredIn also takes a file such as package.dist.json, which a build turns into the package.json that is published.
func declaredIn(source fs.FS, name string) ([]ecosystem.Declaration, error) {
	var declared []ecosystem.Declaration
	found := map[string]int{}
	err := fs.WalkDir(withoutModules{source}, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if matches, _ := path.Match(declaringPattern, entry.Name()); !matches || strings.Contains(entry.Name(), "lock") {
			return nil
		}
		described := readIdentity(source, file)
		if described.Name != name {
			return nil
		}
		declaration := ecosystem.Declaration{Folder: path.Dir(file), Version: described.Version}
		if isPlaceholder(described.Version) {
			declaration.Version = ""
		}
		at, known := found[declaration.Folder]
		if !known {
			found[declaration.Folder] = len(declared)
			declared = append(declared, declaration)
		} else if entry.Name() == "package.json" {
			declared[at] = declaration
		}
		return nil
	})
	return declared, err
}

const declaringPattern = "package*.json"

type identity struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// readIdentity forgives a broken file, since repositories keep them for their tests.
func readIdentity(source fs.FS, file string) (described identity) {
	_ = json.Unmarshal(readSource(source, file), &described, ecosystem.Lenient)
	return described
}

// isPlaceholder reports whether a version only holds the place of one that is set at release.
func isPlaceholder(version string) bool {
	return !validVersion(version) || strings.HasPrefix(version, "0.0.0")
}
