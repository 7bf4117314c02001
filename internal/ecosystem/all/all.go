// Package all lists the ecosystems.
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
