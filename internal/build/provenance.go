package build

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

const (
	builderID        = "https://github.com/provgate/provgate"
	buildType        = builderID + "/build/v1"
	provenanceType   = "https://slsa.dev/provenance/v1"
	provenanceEnding = ".intoto.jsonl"
	// maxPrograms bounds how many of those that a build started are hashed.
	maxPrograms = 64
)

// A record is SLSA v1 provenance.
type record struct {
	BuildDefinition struct {
		BuildType          string `json:"buildType"`
		ExternalParameters struct {
			Directory string `json:"directory"`
			policy.Recipe
		} `json:"externalParameters"`
		InternalParameters struct {
			SourceDateEpoch int64  `json:"sourceDateEpoch"`
			Platform        string `json:"platform"`
			// Python has the version of each package that Requires led to.
			Python map[string]string `json:"python,omitempty"`
		} `json:"internalParameters"`
		// ResolvedDependencies starts with the source.
		ResolvedDependencies []resource `json:"resolvedDependencies"`
	} `json:"buildDefinition"`
	RunDetails struct {
		Builder struct {
			ID                  string            `json:"id"`
			Version             map[string]string `json:"version"`
			BuilderDependencies []resource        `json:"builderDependencies"`
		} `json:"builder"`
		Metadata struct {
			InvocationID string    `json:"invocationId"`
			StartedOn    time.Time `json:"startedOn"`
			FinishedOn   time.Time `json:"finishedOn"`
		} `json:"metadata"`
	} `json:"runDetails"`
}

type resource struct {
	Name   string            `json:"name"`
	URI    string            `json:"uri,omitzero"`
	Digest map[string]string `json:"digest"`
	// Annotations has a manifest's key, which unlike its digest is the same whoever approved those pins.
	Annotations map[string]string `json:"annotations,omitempty"`
}

func newResource(name string, digest manifest.Digest) resource {
	return resource{Name: name, Digest: map[string]string{digest.Algorithm(): digest.Hex()}}
}

func (w *workshop) record() (*record, error) {
	var r record
	definition := &r.BuildDefinition
	details := &r.RunDetails
	definition.BuildType = buildType
	definition.ExternalParameters.Directory = w.source.Directory
	definition.ExternalParameters.Recipe = w.plan.Recipe
	definition.InternalParameters.SourceDateEpoch = w.source.time.Unix()
	definition.InternalParameters.Platform = runtime.GOOS + "/" + runtime.GOARCH
	source := newResource("source", w.source.Tree)
	if w.source.Repository != "" {
		source.URI = fmt.Sprintf("git+%s@%s", w.source.Repository, w.source.Commit)
	}
	if w.source.Commit != "" {
		source.Digest["gitCommit"] = w.source.Commit
	}
	definition.ResolvedDependencies = slices.Concat([]resource{source}, w.inputs, w.mounted(), w.toolchain())
	if len(w.plan.Requires) > 0 {
		packages, err := w.approvals[len(w.approvals)-1].Manifest.Packages()
		if err != nil {
			return nil, err
		}
		definition.InternalParameters.Python = map[string]string{}
		for _, p := range packages {
			definition.InternalParameters.Python[p.Name] = p.Version
		}
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	own, err := describe(self)
	details.Builder.ID = builderID
	details.Builder.Version = map[string]string{"provgate": w.Version}
	details.Builder.BuilderDependencies = []resource{newResource("provgate", manifest.Digest("sha256:"+own.sum))}
	details.Metadata.InvocationID = w.outcome.Log.ID
	details.Metadata.StartedOn = w.outcome.Log.Started
	details.Metadata.FinishedOn = w.outcome.Log.Ended
	return &r, err
}

// mounted lists the manifests, and the image.
func (w *workshop) mounted() (used []resource) {
	for _, m := range w.outcome.Log.Manifests {
		entry := newResource("manifest "+m.Name, manifest.Digest(m.Digest))
		entry.Annotations = map[string]string{"key": m.Key, "snapshot": m.Snapshot}
		used = append(used, entry)
	}
	if w.plan.Image != "" {
		image := newResource("image", w.image.Digest)
		image.URI = w.image.String()
		used = append(used, image)
	}
	return used
}

// toolchain lists the host's programs that the build started by a name on PATH.
func (w *workshop) toolchain() (programs []resource) {
	if w.plan.Image != "" {
		return nil
	}
	names := map[string]bool{filepath.Base(w.plan.Command[0]): true} // under gVisor, no other is known
	for _, process := range w.outcome.Log.Processes {
		if len(process.Command) > 0 && len(names) < maxPrograms {
			names[filepath.Base(process.Command[0])] = true
		}
	}
	names["python3"] = names["python3"] || names["python"] // an environment's own name for it, which the host may lack
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if program, err := describe(ecosystem.Program(name)); err == nil && names[name] {
			programs = append(programs, newResource("program "+name, manifest.Digest("sha256:"+program.sum)))
		}
	}
	return programs
}

// readRecord returns the first provenance of provgate's in a file of bundles, with its subject's name. It verifies nothing.
func readRecord(file []byte) (r *record, subject string) {
	for line := range bytes.Lines(text.Unix(file)) {
		var bundle struct{ DSSEEnvelope struct{ Payload []byte } }
		var statement struct {
			Subject   []struct{ Name string }
			Predicate record
		}
		if json.Unmarshal(line, &bundle) == nil && json.Unmarshal(bundle.DSSEEnvelope.Payload, &statement) == nil &&
			statement.Predicate.BuildDefinition.BuildType == buildType && len(statement.Subject) == 1 {
			return &statement.Predicate, statement.Subject[0].Name
		}
	}
	return nil, ""
}

// inputs names all that went into a build, in a way that is the same for two builds that had the same.
func (r *record) inputs() map[string]string {
	definition := r.BuildDefinition
	named := map[string]string{
		"platform": definition.InternalParameters.Platform, "command": fmt.Sprintf("%q", definition.ExternalParameters.Command),
	}
	for _, used := range slices.Concat(definition.ResolvedDependencies, r.RunDetails.Builder.BuilderDependencies) {
		value := manifest.Digest("sha256:" + used.Digest["sha256"]).Short()
		if key := used.Annotations["key"]; key != "" {
			value = fmt.Sprintf("%.20s", key)
		} else if commit := used.Digest["gitCommit"]; commit != "" {
			named["commit"] = fmt.Sprintf("%.12s", commit)
		}
		if strings.HasPrefix(used.Name, "manifest ") && len(definition.InternalParameters.Python) > 0 && strings.HasPrefix(value, "pypi-") {
			continue // its key changes once its versions are pinned
		}
		named[used.Name] = strings.TrimSpace(named[used.Name] + " " + value)
	}
	for name, version := range definition.InternalParameters.Python {
		named["package "+name] = version
	}
	return named
}

// A Change is an input that two builds did not share.
type Change struct {
	Input string `json:"input"`
	Was   string `json:"was"`
	Now   string `json:"now"`
}

func changes(before, after *record) (changed []Change) {
	was := before.inputs()
	now := after.inputs()
	either := maps.Clone(was)
	maps.Copy(either, now)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if was[name] != now[name] {
			changed = append(changed, Change{name, cmp.Or(was[name], "none"), cmp.Or(now[name], "none")})
		}
	}
	return changed
}
