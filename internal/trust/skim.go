package trust

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/manifest"
)

// A skimmed bin is as much of one as listing, renewing and pruning take. It opens nothing: a manifest is read through [state.target].
type skimmed struct {
	Expires time.Time                `json:"expires"`
	Targets map[string]skimmedTarget `json:"targets"`
}

type skimmedTarget struct {
	Hashes struct {
		SHA256 string `json:"sha256"`
	} `json:"hashes"`
	Custom jsontext.Value `json:"custom"`
}

// skim reads a bin. go-tuf takes seconds over those of 10,000 manifests, and each approval goes through them all.
//
// The snapshot pins a bin's hash, and the key that signs one signs the other. So a bin with that hash needs no second signature check.
func skim(s *state, name string) (*skimmed, error) {
	if bin := skimPinned(s, name); bin != nil {
		return bin, nil
	}
	section, err := s.section(name) // it fetches what is missing, and says what is wrong
	if err != nil {
		return nil, err
	}
	bin := &skimmed{Expires: section.Signed.Expires, Targets: map[string]skimmedTarget{}}
	for target, listed := range section.Signed.Targets {
		var entry skimmedTarget
		entry.Hashes.SHA256 = listed.Hashes["sha256"].String()
		if listed.Custom != nil {
			entry.Custom = jsontext.Value(*listed.Custom)
		}
		bin.Targets[target] = entry
	}
	return bin, nil
}

// skimPinned returns nil unless the bin is here, unexpired, and the one that the snapshot pins.
func skimPinned(s *state, name string) *skimmed {
	pinned := s.trusted.Snapshot.Signed.Meta[name+".json"]
	if pinned == nil {
		return nil
	}
	raw, err := s.readFile(sectionFile(pinned.Version, name), 0)
	if err != nil || manifest.Sum(raw).Hex() != pinned.Hashes["sha256"].String() {
		return nil
	}
	var file struct {
		Signed skimmed `json:"signed"`
	}
	if json.Unmarshal(raw, &file) != nil || s.now.After(file.Signed.Expires) {
		return nil
	}
	for _, listed := range file.Signed.Targets {
		if _, err := manifest.ParseDigest("sha256:" + listed.Hashes.SHA256); err != nil { // it names a file
			return nil
		}
	}
	return &file.Signed
}
