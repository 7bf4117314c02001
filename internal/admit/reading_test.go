package admit

import (
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/npm"
)

func TestRequestIsReadOnceAndGivenToOneChecker(t *testing.T) {
	read := &reading{lock: ecosystem.Lockfile{
		Ecosystem: npm.Ecosystem{}, Dir: t.TempDir(), File: "package-lock.json", Data: []byte(`{"lockfileVersion": 3, "packages": {}}`),
	}}
	var requests []*ecosystem.Request
	for _, get := range []func() (*ecosystem.Request, error){read.peek, read.take, read.peek} {
		request, err := get()
		if err != nil {
			t.Fatal(err)
		}
		requests = append(requests, request)
	}
	if requests[0] != requests[1] {
		t.Error("the lockfile was read twice")
	}
	if requests[1] == requests[2] {
		t.Error("a request that a checker has had was handed out again")
	}
}
