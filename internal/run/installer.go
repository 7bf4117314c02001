package run

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A tool is one start of a package manager.
type tool struct {
	eco ecosystem.Ecosystem
	// typed is the command as a user would give it.
	typed []string
	// waiting holds the names whose index it has read and of which it has fetched nothing.
	waiting sync.Map
}

// unsatisfied says what a tool that failed did not find. An index lists only
// approved versions, so the gate never hears which other one was wanted.
func (t *tool) unsatisfied() (asks []ecosystem.Ask) {
	var named []ecosystem.Ask
	t.waiting.Range(func(key, _ any) bool {
		name := key.(string)
		asks = append(asks, ecosystem.Ask{Name: name})
		for _, arg := range t.typed {
			if version, ok := strings.CutPrefix(arg+"@", name+"@"); ok {
				named = append(named, ecosystem.Ask{Name: name, Version: strings.TrimSuffix(version, "@")})
			}
		}
		return true
	})
	// With many left waiting, it broke off for some other reason.
	if len(named) > 0 || len(asks) > 1 {
		return named
	}
	return asks
}

// addLayers lets a real installer work: its ecosystem's trees are covered until the run ends.
func (j *job) addLayers(eco ecosystem.Ecosystem) {
	for _, t := range j.trees {
		if t.layered || t.Lock.Ecosystem != eco {
			continue
		}
		t.layered = true
		for _, mount := range t.mounted {
			err := j.box.AddLayer(filepath.Join(t.Place(), mount), func(dir string) error { return eco.Layer(dir, filepath.Join(t.Dir(), mount)) })
			if err != nil {
				j.box.End(fmt.Errorf("making %s writable for the installer: %w", mount, err))
			}
		}
	}
}
