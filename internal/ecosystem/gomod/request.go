package gomod

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"go/version"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// Gather adds go.mod or, for a workspace, the files of each of its modules.
func (Ecosystem) Gather(lock *ecosystem.Lockfile, _ []string) error {
	if lock.File == "go.sum" {
		return lock.Gather("go.mod")
	}
	work, err := modfile.ParseWork(lock.File, lock.Data, nil)
	if err != nil {
		return cmp.Or(ecosystem.CheckText(lock.Data), err)
	}
	names := []string{"go.work.sum"}
	for _, use := range work.Use {
		folder := use.Path
		if relative, err := filepath.Rel(lock.Dir, folder); err == nil && path.IsAbs(folder) {
			folder = relative
		}
		names = append(names, path.Join(folder, "go.mod"), path.Join(folder, "go.sum"))
	}
	return lock.Gather(names...)
}

// A request is a module, or a workspace of several, being approved.
type request struct {
	ecosystem.Request
	pins         map[string]*ecosystem.Pin
	requirements []*modfile.Require
	replacements map[module.Version]module.Version
	// everything is set where go.mod does not list all that a build uses.
	everything bool
}

// Read pins every line of the sum files. Only the modules that a build can use are unpacked.
func (Ecosystem) Read(lock ecosystem.Lockfile) (*ecosystem.Request, error) {
	r := &request{pins: map[string]*ecosystem.Pin{}, replacements: map[module.Version]module.Version{}}
	files := lock.Files()
	for name, data := range ecosystem.InOrder(files) {
		read := map[string]func(string, []byte) error{
			"go.mod": r.readMod, "go.work": r.readWork, "go.sum": r.readSums, "go.work.sum": r.readSums,
		}[path.Base(name)]
		// Each module in these files has a version after its path.
		if err := lock.Bound().CheckEntries(max(len(r.Pins), bytes.Count(data, []byte(" v")))); err != nil {
			return nil, err
		}
		if err := read(name, data); err != nil {
			if len(data) > 0 && !problem.Refused(err) {
				err = cmp.Or(ecosystem.CheckText(data), err)
			}
			return nil, lock.Unusable(name, err)
		}
	}
	if _, rooted := files["go.mod"]; !rooted {
		r.Name = "" // a workspace is not called after one of its modules
	}
	var unpacked []string
	for _, required := range r.requirements {
		used := r.replaced(required.Mod)
		if pin := r.pins[newPin(used.Path, used.Version, "").PURL]; pin != nil {
			pin.Foreign = false
		} else if used.Version != "" && !required.Indirect && lock.File == "go.sum" {
			r.Unlocked = append(r.Unlocked, "go.mod needs "+used.String()+", which go.sum lacks; to lock it: "+ecosystem.Record("go", "mod", "tidy"))
		}
	}
	for _, pin := range r.Pins {
		if pin.Foreign = pin.Foreign && !r.everything; !pin.Foreign {
			unpacked = append(unpacked, pin.PURL)
		}
	}
	slices.Sort(unpacked)
	r.Key = ecosystem.Key("golang", ecosystem.Pinned(r.Pins), unpacked)
	r.Plan = r.plan
	return &r.Request, nil
}

func (r *request) readMod(name string, data []byte) error {
	file, err := modfile.Parse(name, data, nil)
	if err != nil {
		return err
	}
	if name == "go.mod" && file.Module != nil {
		r.Name = file.Module.Mod.Path
	}
	r.everything = r.everything || file.Go == nil || version.Compare("go"+file.Go.Version, "go1.17") < 0
	r.requirements = append(r.requirements, file.Require...)
	for _, replacement := range file.Replace {
		r.replacements[replacement.Old] = cmp.Or(r.replacements[replacement.Old], replacement.New)
	}
	return nil
}

func (r *request) readWork(name string, data []byte) error {
	file, err := modfile.ParseWork(name, data, nil)
	if err != nil {
		return err
	}
	for _, replacement := range slices.Backward(file.Replace) {
		r.replacements[replacement.Old] = replacement.New // they outrank the modules' own
	}
	return nil
}

// replaced returns what stands in for a module. A folder has no version.
func (r *request) replaced(m module.Version) module.Version {
	return cmp.Or(r.replacements[m], r.replacements[module.Version{Path: m.Path}], m)
}

func (r *request) readSums(name string, data []byte) error {
	number := 0
	for line := range strings.SplitSeq(string(data), "\n") {
		number++
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if len(fields) != 3 {
			return fmt.Errorf("line %d is not a module, a version and a hash", number)
		}
		version, file, _ := strings.Cut(fields[1], "/")
		encoded, known := strings.CutPrefix(fields[2], "h1:")
		if sum, err := base64.StdEncoding.DecodeString(encoded); !known || err != nil || len(sum) != 32 || (file != "" && file != modFile) {
			return fmt.Errorf("line %d has no h1: hash of a module or its go.mod", number)
		}
		if err := module.Check(fields[0], version); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		pin := newPin(fields[0], version, file)
		pin.Checksum = fields[2]
		pin.Foreign = !pin.Metadata
		kept := r.Keep(r.pins, pin)
		if kept.Checksum != pin.Checksum {
			return problem.Refuse("%s: %s gives it a second, different hash", pin, name).Hint("find out who changed that file")
		}
		if name == "go.work.sum" { // it has just what the workspace needs beyond its modules
			kept.Foreign = false
		}
	}
	return nil
}

func (r *request) plan() ([]byte, error) {
	p := planOf(r.Pins, nil)
	for _, pin := range r.Pins {
		if !pin.Metadata {
			continue
		}
		files, err := pin.Files()
		if err != nil {
			return nil, err
		}
		content, err := ecosystem.ReadUnitFile(files, wholeFile)
		if err != nil {
			return nil, err
		}
		if file, err := modfile.ParseLax(modFile, content, nil); err == nil { // go reports one that is wrong, if it ever reads it
			for _, required := range file.Require {
				if m := required.Mod; r.pins[newPin(m.Path, m.Version, modFile).PURL] == nil && module.Check(m.Path, m.Version) == nil {
					p.Mentioned = append(p.Mentioned, m.String())
				}
			}
		}
	}
	p.Mentioned = ecosystem.Union(p.Mentioned)
	return ecosystem.EncodePlan(p)
}
