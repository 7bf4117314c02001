package session

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
)

var errUnchanged = errors.New("unchanged")

// PolicyText returns the signed policy, or the built-in one if nothing is signed yet.
func (s *Session) PolicyText() []byte {
	if s.Repo == nil {
		return []byte(policy.BuiltIn)
	}
	return s.Repo.Policy()
}

// editPolicy signs what edit makes of the policy, and returns how the rights differ.
func (s *Session) editPolicy(edit func(current []byte) ([]byte, error)) (differences []policy.Difference, err error) {
	err = s.Adopt(s.Repo.EditPolicy(func(current []byte) ([]byte, error) {
		edited, err := edit(current)
		if err != nil {
			return nil, err
		}
		if bytes.Equal(edited, current) {
			return nil, errUnchanged
		}
		before, beforeErr := policy.Parse("sandbox.hcl", current)
		after, afterErr := policy.Parse("sandbox.hcl", edited)
		if err := errors.Join(beforeErr, afterErr); err != nil {
			return nil, err
		}
		differences = policy.Compare(before, after)
		return edited, nil
	}))
	if errors.Is(err, errUnchanged) {
		return nil, nil
	}
	return differences, err
}

// ApplyPolicy signs text in place of the policy that this session opened.
func (s *Session) ApplyPolicy(text []byte) ([]policy.Difference, error) {
	opened := s.Repo.Policy()
	return s.editPolicy(func(current []byte) ([]byte, error) {
		if !bytes.Equal(current, opened) {
			return nil, problem.Fail("the signed policy was changed meanwhile").Hint("look at it again: provgate policy show")
		}
		return text, nil
	})
}

// Allow adds grants to the policy and signs it.
func (s *Session) Allow(grants []string, scope policy.Scope) ([]policy.Difference, error) {
	return s.editPolicy(func(text []byte) (_ []byte, err error) {
		for _, grant := range grants {
			if text, err = policy.Allow(text, grant, scope); err != nil {
				return nil, err
			}
		}
		return text, nil
	})
}

// Anchor makes the path in a grant absolute, as a shell would, or relative to the project.
func (s *Session) Anchor(grant string) string {
	kind, path, _ := strings.Cut(grant, ":")
	path = strings.TrimSpace(path)
	isPath := kind == "read" || kind == "write" || (kind == policy.Command && strings.Contains(path, "/"))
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
