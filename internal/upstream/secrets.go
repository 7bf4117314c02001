package upstream

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// firstRequest returns the request that r's redirects began with.
func firstRequest(r *http.Request) *http.Request {
	for r.Response != nil {
		r = r.Response.Request
	}
	return r
}

// A discreetError wraps an error, and replaces its message with one that holds no secret.
type discreetError struct {
	error
	words string
}

func (e discreetError) Error() string { return e.words }
func (e discreetError) Unwrap() error { return e.error }

// withoutSecrets drops what libraries quote and may hold a credential: an address's query or login, and a token service's reply.
func withoutSecrets(err error) error {
	if err == nil {
		return nil
	}
	if withURL := (*url.Error)(nil); errors.As(err, &withURL) {
		err = withURL.Err
	}
	words := err.Error()
	if answer := (*transport.Error)(nil); errors.As(err, &answer) {
		// The registry's error codes stay, and its free text goes.
		brief := answered(answer.StatusCode).Error()
		for _, diagnostic := range answer.Errors {
			brief += ": " + string(diagnostic.Code)
		}
		words = strings.ReplaceAll(words, answer.Error(), brief)
	}
	const noToken = "no token in bearer response"
	if before, _, found := strings.Cut(words, noToken); found {
		words = before + noToken
	}
	queryOrLogin := regexp.MustCompile(`(/[^\s"?]*)\?[^\s"]+|(//)[^\s"/]*@`)
	return discreetError{err, queryOrLogin.ReplaceAllString(words, "$1$2")}
}
