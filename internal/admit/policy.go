package admit

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

var errUnchanged = errors.New("unchanged")

// EditPolicy signs what edit makes of the policy, and returns how the rights differ.
func EditPolicy(s *session.Session, edit func(current []byte) ([]byte, error)) (differences []policy.Difference, err error) {
	earlier := s.Repo.Policy()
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
	if err == nil {
		WarnOfUpgrade(s, earlier)
	}
	return differences, err
}

// WarnOfUpgrade tells a team's admin if the policy has gained keys, since the earlier one, that not every provgate can read.
func WarnOfUpgrade(s *session.Session, earlier []byte) {
	known := policy.LaterKeys(earlier)
	gained := slices.DeleteFunc(policy.LaterKeys(s.Repo.Policy()), func(key string) bool { return slices.Contains(known, key) })
	if s.Repo.Team() && len(gained) > 0 {
		s.UI.Notice("warning: members, jobs and mirrors must upgrade to this provgate: the first release refuses a policy with %s",
			strings.Join(gained, ", "))
	}
}

// Allow adds grants to the policy and signs it.
func Allow(s *session.Session, grants []string, scope policy.Scope) ([]policy.Difference, error) {
	return EditPolicy(s, func(text []byte) (_ []byte, err error) {
		for _, grant := range grants {
			if text, err = policy.Allow(text, grant, scope); err != nil {
				return nil, err
			}
		}
		return text, nil
	})
}

// ApplyPolicy signs text in place of the policy that this session opened.
func ApplyPolicy(s *session.Session, text []byte) ([]policy.Difference, error) {
	opened := s.Repo.Policy()
	return EditPolicy(s, func(current []byte) ([]byte, error) {
		if !bytes.Equal(current, opened) {
			return nil, problem.Fail("the signed policy was changed meanwhile").Hint("look at it again: provgate policy show")
		}
		return policy.MarkRebuilds(text, s.Policy), nil
	})
}

// Open is Look, and creates the personal trust repository if there is none.
func Open(o session.Options) (*session.Session, error) {
	if session.InSandbox() {
		return nil, problem.Fail("this is a sandbox, which has neither your keys nor your policy").Hint("run that command outside the sandbox")
	}
	s, err := session.Look(o)
	if err != nil || s.Repo != nil {
		return s, err
	}
	repo, err := trust.Create(s.Dirs.Trust())
	if errors.Is(err, fs.ErrExist) {
		repo, err = trust.Open(s.Dirs.Trust()) // a concurrent run was first
	} else if err == nil {
		s.UI.Notice("created your trust repository, with new keys and the built-in policy, in %s", s.Dirs.Trust())
	}
	return s, s.Adopt(repo, err)
}
