package pypi

import (
	"net/textproto"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

func releaseClaims(pin *ecosystem.Pin, files *treestore.Unit) ecosystem.Claims {
	if !isWheel(fileOf(pin.Package)) {
		fields, _ := readHeaders(files, "PKG-INFO") // without it, nothing is claimed
		return repositoryClaims(fields)
	}
	fields, _ := readHeaders(files, path.Join(infoFolder(files), "METADATA"))        // likewise
	wheel, _ := ecosystem.ReadUnitFile(files, path.Join(infoFolder(files), "WHEEL")) // likewise
	claimed := repositoryClaims(fields)
	claimed.Tools = generatorOf(wheel)
	return claimed
}

var (
	// sourceLabels name a repository wherever it is. The other labels count only for an address at a forge.
	sourceLabels = strings.Fields("source sources sourcecode repository repo code git github gitlab")
	homeLabels   = strings.Fields("homepage home")
	issueLabels  = strings.Fields("issues issue issuetracker tracker bugs bugtracker bugreports")
	forges       = strings.Fields("github.com gitlab.com codeberg.org bitbucket.org git.sr.ht")
)

// repositoryClaims chooses the link that is most likely the repository. Of two that are as likely, the first counts.
func repositoryClaims(fields textproto.MIMEHeader) (best ecosystem.Claims) {
	bestRank := 0
	consider := func(field, label, address string) {
		link, err := url.Parse(strings.TrimSpace(address))
		if err != nil {
			return
		}
		repository, folder := repositoryOfLink(link)
		if rank := linkRank(label, link); repository != "" && rank > bestRank {
			best = ecosystem.Claims{Repository: repository, RepositoryIn: field, Folder: folder}
			bestRank = rank
		}
	}
	for _, link := range fields.Values("Project-URL") {
		label, address, _ := strings.Cut(link, ",")
		consider("Project-URL", label, address)
	}
	consider("Home-page", "homepage", fields.Get("Home-page"))
	consider("Download-URL", "download", fields.Get("Download-URL"))
	return best
}

// linkRank is 0 for a link that is no repository, and higher for a likelier one.
func linkRank(label string, link *url.URL) int {
	label = strings.NewReplacer(" ", "", "-", "", "_", "", ".", "").Replace(strings.ToLower(label))
	switch {
	case slices.Contains(sourceLabels, label):
		return 4
	case !isForge(link) && !strings.HasSuffix(link.Path, ".git"):
		return 0
	case slices.Contains(homeLabels, label):
		return 3
	case slices.Contains(issueLabels, label):
		return 2
	}
	return 1
}

func isForge(link *url.URL) bool {
	return slices.Contains(forges, strings.TrimPrefix(strings.ToLower(link.Host), "www."))
}

// repositoryOfLink cuts a page of a repository down to the repository. The folder is that of a link into its tree.
func repositoryOfLink(link *url.URL) (repository, folder string) {
	scheme := strings.TrimPrefix(link.Scheme, "git+")
	parts := strings.FieldsFunc(link.Path, func(r rune) bool { return r == '/' })
	if !strings.HasPrefix(scheme, "http") || link.Host == "" || len(parts) == 0 {
		return "", ""
	}
	host := link.Host
	if isForge(link) {
		if len(parts) < 2 || slices.Contains([]string{"sponsors", "orgs", "users"}, parts[0]) {
			return "", ""
		}
		scheme = "https"
		host = strings.TrimPrefix(strings.ToLower(host), "www.")
	}
	// The first two parts are an owner and a name. Only GitLab has groups within groups.
	end := min(2, len(parts))
	nests := !isForge(link) || strings.HasPrefix(host, "gitlab.")
	for nests && end < len(parts) && !slices.Contains([]string{"-", "tree", "blob", "src", "issues"}, parts[end]) {
		end++
	}
	if page := strings.SplitN(strings.TrimPrefix(path.Join(parts[end:]...), "-/"), "/", 3); len(page) == 3 && page[0] == "tree" {
		folder = page[2]
	}
	return scheme + "://" + host + "/" + path.Join(parts[:end]...), folder
}
