package team

import (
	"crypto"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
)

const longestName = 64

// ReadKeys reads public keys, each given as KEY, FILE, NAME=KEY or NAME=FILE, and returns the names of those that have one.
// Without NAME, that is the file's name, else the comment after the key, else the name that trust key gave it on this machine.
func ReadKeys(s *session.Session, given []string) (keys []crypto.PublicKey, named []trust.Approver, err error) {
	for _, written := range given {
		name, written := cutName(s, written)
		if name != "" && !isName(name) {
			return nil, nil, problem.Fail("%.80q cannot be an approver's name", name).
				Hint("a name has up to %d letters, digits, spaces and any of . _ - ' @", longestName)
		}
		file := ""
		if !keyring.IsPublic(written) {
			written = s.Project.Locate(written)
			file = strings.TrimSuffix(filepath.Base(written), ".pub")
		}
		key, comment, err := keyring.ParseCommented(written)
		if err != nil {
			return nil, nil, err
		}
		keys = append(keys, key)
		// The admin sees the file's name, while the comment is the word of whoever sent the key.
		choices := []string{name, file, comment, ownName(s, key)}
		if at := slices.IndexFunc(choices, isName); at >= 0 {
			named = append(named, trust.Approver{Name: choices[at], Key: keyring.Format(key)})
		}
	}
	return keys, named, nil
}

// cutName leaves a file whole that has an equals sign in its path. A key is never taken for part of one.
func cutName(s *session.Session, given string) (name, rest string) {
	name, rest, found := strings.Cut(given, "=")
	if !found || keyring.IsPublic(given) || (!keyring.IsPublic(rest) && filetree.Exists(s.Project.Locate(given))) {
		return "", given
	}
	return strings.TrimSpace(name), rest
}

// isName leaves out the brackets and the colon with which a name could pose as a key.
func isName(name string) bool {
	foreign := func(r rune) bool {
		return !unicode.In(r, unicode.L, unicode.M, unicode.Nd) && !strings.ContainsRune(" ._-'@", r)
	}
	return name != "" && utf8.RuneCountInString(name) <= longestName && !strings.ContainsFunc(name, foreign)
}

func ownName(s *session.Session, public crypto.PublicKey) string {
	keys, _ := s.Keys.List() // whoever signs with them reports a failure
	for _, key := range keys {
		if keyring.Format(key.Public()) == keyring.Format(public) {
			return key.Name
		}
	}
	return ""
}

// Name publishes the names of approvers, if there are any.
func Name(s *session.Session, named []trust.Approver) error {
	if len(named) == 0 {
		return nil
	}
	return s.Adopt(trust.Name(s.Repo, named))
}
