// Package all lists the ecosystems.
//
// Range over [Ecosystems], or look one up with [Named]. This is the only package that imports an ecosystem, so
// that a new one takes one line here. Its tests are the contract that each must meet.
package all

import (
	"fmt"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/cargo"
	"github.com/provgate/provgate/internal/ecosystem/deb"
	"github.com/provgate/provgate/internal/ecosystem/gomod"
	"github.com/provgate/provgate/internal/ecosystem/maven"
	"github.com/provgate/provgate/internal/ecosystem/npm"
	"github.com/provgate/provgate/internal/ecosystem/pypi"
)

// Ecosystems is every ecosystem that provgate knows.
var Ecosystems = []ecosystem.Ecosystem{
	npm.Ecosystem{},
	pypi.Ecosystem{},
	gomod.Ecosystem{},
	cargo.Ecosystem{},
	maven.Ecosystem{},
	deb.Ecosystem{},
}

// Named returns the ecosystem with the given purl type.
func Named(name string) (ecosystem.Ecosystem, error) {
	for _, e := range Ecosystems {
		if e.Name() == name {
			return e, nil
		}
	}
	return nil, fmt.Errorf("this provgate does not know the ecosystem %q", name)
}

// Collect joins one list of every ecosystem's traits.
func Collect[T any](list func(*ecosystem.Traits) []T) (joined []T) {
	for _, e := range Ecosystems {
		joined = append(joined, list(e.Traits())...)
	}
	return joined
}

// The lists of [ecosystem.Traits] that several packages need of every ecosystem.
var (
	Lockfiles      = Collect(func(t *ecosystem.Traits) []string { return t.Lockfiles })
	Output         = Collect(func(t *ecosystem.Traits) []string { return t.Output })
	GeneratedNames = Collect(func(t *ecosystem.Traits) []string { return t.GeneratedNames })
)
