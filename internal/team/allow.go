package team

import (
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// AnchorForPlugin is Anchor for a plugin, which is started in many projects: a path means that one path.
func AnchorForPlugin(s *session.Session, grant string) string {
	if strings.Contains(grant, "${project}") {
		return grant
	}
	return strings.Replace(Anchor(s, grant), "${project}", s.Project.Root, 1)
}

// Anchor makes the path in a grant absolute, as a shell would, or relative to the project.
func Anchor(s *session.Session, grant string) string {
	kind, path, _ := strings.Cut(grant, ":")
	path = strings.TrimSpace(path)
	isPath := kind == "read" || kind == "write" || kind == policy.Hide || (kind == policy.Command && strings.Contains(path, "/"))
	if !isPath || path == "" || strings.HasPrefix(path, "~") || strings.HasPrefix(path, "${") {
		return grant
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Project.Dir, path)
	}
	if sandbox.Within(path, s.Project.Root) && !s.Project.HoldsHome(s.Project.Root) {
		path = "${project}" + strings.TrimPrefix(path, s.Project.Root)
	}
	return kind + ":" + path
}
