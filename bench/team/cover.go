//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/provgate/provgate/internal/testregistry"
)

// coveredCount is about the size of the workload.
const coveredCount = 700

// addCovered leaves two projects that the member has run. The one in merged/ has the packages of two approved branches,
// and no approval. The one in own/ has as many, and its own.
func (s *site) addCovered(ctx context.Context) error {
	var packages []*testregistry.Package
	for i := range coveredCount + 1 {
		packages = append(packages, s.registry.Publish(testregistry.Package{Name: fmt.Sprint("package-", i)}))
	}
	in := func(project string, locked []*testregistry.Package, user string, args ...string) error {
		packageJSON, lockfile := testregistry.Project(locked, nil)
		cmd := s.provgate(ctx, user, args...)
		cmd.Dir = s.path(project)
		if err := errors.Join(s.write(project+"/package.json", testregistry.Encode(packageJSON)),
			s.write(project+"/package-lock.json", testregistry.Encode(lockfile))); err != nil {
			return err
		}
		return inTurn(cmd)
	}
	return errors.Join(
		in("merged", packages[:coveredCount-10], "admin", "approve", "--yes"),
		in("merged", packages[10:coveredCount], "admin", "approve", "--yes"),
		in("merged", packages[:coveredCount], "member", "run", "--", "true"),
		in("own", packages[1:], "admin", "approve", "--yes"),
		in("own", packages[1:], "member", "run", "--", "true"),
	)
}
