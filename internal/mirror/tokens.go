package mirror

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// minToken keeps a token from being guessed.
const minToken = 16

// tokens maps each token's hash to its client's name. Looking up a hash takes no time that depends on the token.
type tokens map[[sha256.Size]byte]string

// readTokens reads lines of "TOKEN" or "NAME TOKEN".
func readTokens(file string) (tokens, error) {
	known := tokens{}
	if file == "" {
		return known, nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, fmt.Errorf("%s is saved as UTF-16, not as UTF-8", file)
	}
	for i, line := range strings.Split(string(text.Unix(content)), "\n") {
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
		if len(fields) != 2 || len(fields[1]) < minToken || strings.ContainsFunc(fields[1], func(r rune) bool { return r < '!' || r > '~' }) {
			return nil, fmt.Errorf("line %d of %s is not a token of %d ASCII characters or more, with a name before it or none", i+1, file, minToken)
		}
		known[sha256.Sum256([]byte(fields[1]))] = fields[0]
	}
	return known, nil
}

// client names the sender. Tools send a token as a bearer's, as a password, or bare.
func (t tokens) client(r *http.Request) string {
	token := r.Header.Get("Authorization")
	if user, password, basic := r.BasicAuth(); basic {
		token = cmp.Or(password, user)
	}
	return t[sha256.Sum256([]byte(strings.TrimPrefix(token, "Bearer ")))]
}
