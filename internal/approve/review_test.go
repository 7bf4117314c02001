package approve

import (
	"slices"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/npm"
	"github.com/provgate/provgate/manifest"
)

func TestEvidenceThatIsGainedOrLostIsTold(t *testing.T) {
	release := func(version, evidence string) manifest.Package {
		return manifest.Package{PURL: "pkg:npm/left@" + version, Name: "left", Version: version, Evidence: []manifest.Evidence{{Kind: evidence}}}
	}
	past := &history{byName: map[string][]pastPackage{"npm/left": {{Package: release("1.0.0", manifest.Attested), Ecosystem: "npm"}}}}
	r := reviewer{basis: &basis{Options: Options{Ecosystem: npm.Ecosystem{}}, history: past}}
	reviewed := Reviewed{From: "1.0.0", Evidence: []string{manifest.Pinned, manifest.Registry}}
	remarks := r.compare(&reviewed, &ecosystem.Pin{Package: release("2.0.0", manifest.Registry), Checked: true})
	if len(remarks) != 1 || remarks[0].Reason != "has lost evidence that 1.0.0 had: "+manifest.Attested {
		t.Errorf("it remarks %v", remarks)
	}
	if details := reviewed.Details(); !slices.Contains(details, Detail{"gained", manifest.Registry}) {
		t.Errorf("its details are %v", details)
	}
}
