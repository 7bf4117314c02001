package plugin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// An Imported server is one entry of a client's file.
type Imported struct {
	Name   string   `json:"name"`
	Source string   `json:"source"`
	Grants []string `json:"grants"`
	// Left says why the entry is as it was.
	Left string `json:"reason,omitempty"`
}

// Import adds each server that a client's file has a runner fetch, and has its entry start that plugin.
// An entry of another form is no error. One that could not be added is, and does not stop the others.
func Import(ctx context.Context, s *session.Session, name string, consent bool) (servers []Imported, err error) {
	file, err := readClientFile(name)
	if err != nil {
		return nil, err
	}
	entries := file.servers()
	if len(entries) == 0 {
		return nil, problem.Fail("%s lists no servers", name).Hint(`they stand under "mcpServers" or "servers"`)
	}
	// A client seldom has the user's PATH.
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	base, err := projectOfFile(name)
	if err != nil {
		return nil, err
	}
	i := importer{session: s, self: self, base: base, consent: consent}
	for _, entry := range entries {
		servers = append(servers, i.convert(ctx, entry))
	}
	if err := file.save(); err != nil {
		return nil, err
	}
	return servers, i.failures.Err()
}

// projectOfFile returns the folder that a file's relative paths start from: its own, or the one around .vscode and the like.
func projectOfFile(name string) (string, error) {
	dir, err := filepath.Abs(filepath.Dir(name))
	if strings.HasPrefix(filepath.Base(dir), ".") {
		dir = filepath.Dir(dir)
	}
	return dir, err
}

// An importer converts the entries of one file.
type importer struct {
	session    *session.Session
	self, base string
	consent    bool
	failures   problem.List
}

func (i *importer) convert(ctx context.Context, entry hujson.ObjectMember) Imported {
	name := entry.Name.Value.(hujson.Literal).String()
	wanted, err := i.readServer(name, entry.Value)
	if err != nil {
		return Imported{Name: name, Left: err.Error()}
	}
	added, err := add(ctx, i.session, name, wanted.source, wanted.grants, i.consent)
	if err != nil {
		i.failures = append(i.failures, fmt.Errorf("server %q: %w", name, err))
		return Imported{Name: name, Left: "it was not added"}
	}
	head := []string{"plugin", "run", name}
	if len(wanted.args) > 0 {
		head = append(head, "--")
	}
	setCommand(entry.Value, i.self, head, wanted.args)
	return Imported{Name: name, Source: added.Source, Grants: added.Grants}
}
