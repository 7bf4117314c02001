package npm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
)

var hostedShortcuts = map[string]string{"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org"}

// gitAddress recognises a git dependency and returns it as git+SCHEME://HOST/PATH#COMMIT.
func gitAddress(resolved string) (address string, isGit bool, err error) {
	scheme, rest, _ := strings.Cut(resolved, ":")
	repository, commit, _ := strings.Cut(rest, "#")
	switch host, shortcut := hostedShortcuts[scheme]; {
	case shortcut:
		address = "git+https://" + host + "/" + strings.TrimSuffix(repository, ".git") + ".git"
	case scheme == "git":
		address = "git+git:" + repository
	case strings.HasPrefix(scheme, "git+"):
		address = scheme + ":" + repository
	default:
		return "", false, nil
	}
	if !ecosystem.IsCommit(commit) {
		return "", true, fmt.Errorf("the git dependency %s is not locked to a commit", resolved)
	}
	return address + "#" + commit, true, nil
}

// gitRepository reduces each of npm's spellings of a repository to host/path.
func gitRepository(spec string) string {
	spec, _, _ = strings.Cut(strings.ToLower(spec), "#")
	if _, rest, isURL := strings.Cut(spec, "://"); isURL {
		spec = rest
	} else if scheme, rest, _ := strings.Cut(spec, ":"); hostedShortcuts[scheme] != "" {
		spec = hostedShortcuts[scheme] + "/" + rest
	} else if !strings.Contains(spec, ":") {
		spec = hostedShortcuts["github"] + "/" + spec
	}
	return strings.TrimSuffix(strings.Replace(spec[strings.Index(spec, "@")+1:], ":", "/", 1), ".git")
}

// isGit reports whether pnpm, yarn or bun would fetch an address with git.
func isGit(address string) bool {
	repository, _, _ := strings.Cut(address, "#")
	if !ecosystem.IsWeb(address) {
		return !strings.HasPrefix(address, "file:") && ecosystem.NamedRepository(address).IsRemote() && !isShortcut(address) &&
			(strings.Contains(repository, "://") || strings.Contains(repository, "@"))
	}
	return strings.HasSuffix(repository, ".git") || (isHosted(upstream.Repository(repository)) && strings.Count(repository, "/") == 4)
}

func isShortcut(spec string) bool {
	scheme, _, _ := strings.Cut(spec, ":")
	return hostedShortcuts[scheme] != ""
}

func isHosted(repository upstream.Repository) bool {
	host, _, _ := strings.Cut(repository.Key(), "/")
	return slices.Contains(slices.Collect(maps.Values(hostedShortcuts)), host)
}

// gitPin pins what pnpm, yarn or bun has locked. Berry writes #commit=COMMIT. A lockfile's digest is of what the tool packed itself.
func (p managedPackage) gitPin() (*ecosystem.Pin, error) {
	repository := ecosystem.NamedRepository(p.address)
	_, fragment, _ := strings.Cut(p.address, "#")
	commit := strings.TrimPrefix(fragment, "commit=")
	switch {
	case strings.Contains(commit, "&"):
		return nil, problem.Fail("%s is one folder of %s, which cannot be pinned", p.name, repository).
			Hint("depend on a tarball of that folder by its URL, or on a published version")
	case !ecosystem.IsCommit(commit):
		return nil, fmt.Errorf("the git dependency %s is not locked to a commit", p.name)
	}
	return ecosystem.AddressPin("npm", p.name, p.version, "git+"+string(repository)+"#"+commit), nil
}

// checkPacking deals with the scripts that would build a git dependency. Berry runs them in a shell of its own, where none can be skipped.
func (r *managedRequest) checkPacking(pin *ecosystem.Pin) error {
	if !strings.HasPrefix(pin.URL, "git+") || pin.Foreign {
		return nil
	}
	files, err := pin.Files()
	if err != nil {
		return err
	}
	actual, err := readPackageJSON(files, "package.json")
	if err != nil {
		return err
	}
	isBerry := r.Flavour == "yarn3" || r.Flavour == "yarn4"
	if isBerry && actual.Scripts["prepack"]+actual.Scripts["postpack"] != "" {
		return problem.Fail("%s has a prepack or postpack script, which yarn would run with packages that no lockfile here pins", pin).
			Hint("depend on a packed tarball by its URL, or on a published version")
	}
	return nil
}

// Git implements ecosystem.GitUser.
func (Ecosystem) Git() *ecosystem.Git {
	return &ecosystem.Git{
		Repositories: namedRepositories,
		// Only npm fetches them, and not from a hosting service, whose tarball it takes.
		SkipsSubmodules: func(lockfile string, repository upstream.Repository) bool {
			return managers[lockfile] != nil || isHosted(repository)
		},
	}
}

// namedRepositories passes over the address that a package.json gives as its own.
func namedRepositories(file string, content []byte) (named []upstream.Repository) {
	var wanted []string
	switch file {
	case "":
		wanted = typedSpecs(strings.Fields(string(content)))
	case "package.json":
		var fields map[string]any
		_ = json.Unmarshal(text.TrimBOM(content), &fields, ecosystem.Lenient) // the tool says what is wrong with it
		for key, value := range ecosystem.InOrder(fields) {
			settings, _ := value.(map[string]any)
			if strings.HasSuffix(key, "ependencies") || key == "overrides" || key == "resolutions" {
				wanted = append(wanted, stringsIn(value)...)
			} else if key == "pnpm" {
				wanted = append(wanted, stringsIn(settings["overrides"])...)
			}
		}
	default:
		return ecosystem.RepositoriesIn(content)
	}
	for _, spec := range wanted {
		if repository := specRepository(spec); repository.IsRemote() {
			named = append(named, repository)
		}
	}
	return named
}

// typedSpecs returns the words that may specify a dependency. A path looks like OWNER/NAME, which so counts only as an installer's operand.
func typedSpecs(words []string) (wanted []string) {
	activity, _ := Ecosystem{}.Activity(words)
	for i, word := range words {
		word = strings.Trim(word, `"';`)
		if name, spec := splitDescriptor(word); validName(name) && name != "git" && spec != "" {
			word = spec
		}
		if strings.Contains(word, ":") || (activity == ecosystem.Installer && i > 0 && !slices.Contains(valueFlags, words[i-1])) {
			wanted = append(wanted, word)
		}
	}
	return wanted
}

func stringsIn(value any) (found []string) {
	if one, isString := value.(string); isString {
		return []string{one}
	}
	members, _ := value.(map[string]any)
	for _, member := range ecosystem.InOrder(members) {
		found = append(found, stringsIn(member)...)
	}
	return found
}

// specRepository returns the repository that a dependency's specification means, if it means one.
func specRepository(spec string) upstream.Repository {
	if isGit(spec) {
		return ecosystem.NamedRepository(spec)
	}
	spec, _, _ = strings.Cut(spec, "#")
	service, name, _ := strings.Cut(spec, ":")
	if !isShortcut(spec) {
		service = "github"
		name = spec
	}
	if !ecosystem.Only(name, "-_./") || strings.Count(name, "/") != 1 || strings.ContainsAny(name[:1], "./-") || isTarball(name) {
		return ""
	}
	// git tries https first for such an address, and then ssh, as the tools do.
	return upstream.Repository("ssh://git@" + hostedShortcuts[service] + "/" + strings.TrimSuffix(name, ".git") + ".git")
}
