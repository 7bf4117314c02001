package mirror

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// minToken keeps a token from being guessed.
const minToken = 16

// A scope is what a client may do. Each includes those before it.
type scope int

const (
	// scopeRead fetches what is approved.
	scopeRead scope = iota
	// scopeAsk puts requests and proposals in the queue, which grants nothing.
	scopeAsk
	// scopeAdmit has the mirror approve what passes policy.
	scopeAdmit
)

var scopes = map[string]scope{"read": scopeRead, "ask": scopeAsk, "admit": scopeAdmit}

// A holder is whoever has one token. All clients without a token are one holder, whose name is empty.
type holder struct {
	name  string
	scope scope
	// requests limits all that the holder sends, and is nil unless its line has a rate. asks limits what costs the mirror something.
	requests, asks *limit
}

// tokens maps each token's hash to its holder. Looking up a hash takes no time that depends on the token.
type tokens map[[sha256.Size]byte]*holder

// readTokens reads lines of "TOKEN" or "NAME TOKEN [SETTING...]".
func readTokens(file string) (tokens, error) {
	known := tokens{}
	if file == "" {
		return known, nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	content = text.Unix(text.UTF8(content))
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, fmt.Errorf("%s is no text in UTF-8 or UTF-16", file)
	}
	for i, line := range strings.Split(string(content), "\n") {
		fields := strings.Fields(line)
		// Within a token, # starts no comment: that would admit the token's beginning.
		if comment := slices.IndexFunc(fields, func(field string) bool { return field[0] == '#' }); comment >= 0 {
			fields = fields[:comment]
		}
		if len(fields) == 1 {
			fields = []string{fmt.Sprint("line ", i+1), fields[0]}
		}
		if len(fields) == 0 {
			continue
		}
		if len(fields[1]) < minToken || strings.ContainsFunc(fields[1], func(r rune) bool { return r < '!' || r > '~' }) {
			return nil, fmt.Errorf("line %d of %s is not a token of %d ASCII characters or more, with a name before it or none", i+1, file, minToken)
		}
		h, err := newHolder(fields[0], fields[2:])
		if err != nil {
			return nil, fmt.Errorf("line %d of %s: %w", i+1, file, err)
		}
		known[sha256.Sum256([]byte(fields[1]))] = h
	}
	return known, nil
}

// newHolder reads the words after a token. Its errors repeat none of them, since a misplaced token may be among them.
func newHolder(name string, settings []string) (*holder, error) {
	h := &holder{name: name, scope: scopeAsk, asks: usualAsks()}
	var named []scope
	for i, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		given, isScope := scopes[setting]
		var err error
		switch {
		case isScope:
			named = append(named, given)
		case key == "rate":
			h.requests, err = parseLimit(value, "requests")
		case key == "asks":
			h.asks, err = parseLimit(value, costly)
		default:
			err = errors.New("is not read, ask, admit, rate=LIMIT or asks=LIMIT")
		}
		if err != nil {
			return nil, fmt.Errorf("word %d %w", i+3, err)
		}
	}
	if len(named) > 0 {
		h.scope = slices.Max(named)
	}
	return h, nil
}

// carryOver keeps what each token has used up, since the file is read again every second.
func (t tokens) carryOver(before tokens) {
	for hash, h := range t {
		if was := before[hash]; was != nil {
			h.requests = h.requests.orSame(was.requests)
			h.asks = h.asks.orSame(was.asks)
		}
	}
}

// stranger returns the holder of no token. It may ask only on a mirror that is for this machine and has no tokens.
func stranger(o Options) *holder {
	if o.TokenFile == "" && !o.Anonymous {
		return &holder{scope: scopeAsk, asks: usualAsks()}
	}
	return &holder{scope: scopeRead, asks: usualAsks()}
}

// may reports whether the client has the scope.
func (e *exchange) may(needed scope) bool { return e.holder.scope >= needed }

// holder returns the sender, or nil. Tools send a token as a bearer's, as a password, or bare.
func (t tokens) holder(r *http.Request) *holder {
	if len(t) == 0 {
		return nil
	}
	token := r.Header.Get("Authorization")
	if user, password, basic := r.BasicAuth(); basic {
		token = cmp.Or(password, user)
	}
	return t[sha256.Sum256([]byte(strings.TrimPrefix(token, "Bearer ")))]
}
