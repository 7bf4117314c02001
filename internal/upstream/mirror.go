package upstream

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// MirrorHeader is in a provgate mirror's answer when it is broken or too busy, which does not otherwise say who sent it.
const MirrorHeader = "Provgate-Mirror"

// ErrMirror says that the one who did not deliver is provgate serve.
var ErrMirror = errors.New("is a provgate mirror")

// mirrorFailure explains a failure if a provgate mirror sent it, and is nil otherwise.
func mirrorFailure(response *http.Response) error {
	host := response.Request.URL.Host
	_, reason, isRefusal := strings.Cut(response.Status, " provgate: ")
	switch {
	case response.StatusCode == http.StatusUnauthorized && response.Header.Get("Www-Authenticate") == `Basic realm="provgate"`:
		return problem.Fail("%s %w, and %w without a valid token", host, ErrMirror, ErrDenied).
			Hint("put the token in your own package manager configuration, as provgate serve --print-config shows; a project's is not used")
	case response.StatusCode == http.StatusForbidden && isRefusal:
		return problem.Fail("%s %w, and %w: %s", host, ErrMirror, ErrDenied, text.Line(reason)).
			Hint("a mirror has only what is approved already; name the real source in the policy, or in your own configuration")
	case response.Header.Get(MirrorHeader) != "":
		return fmt.Errorf("it %w, and %w", ErrMirror, answered(response.StatusCode))
	}
	return nil
}
