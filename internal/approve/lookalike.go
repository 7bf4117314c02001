package approve

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agext/levenshtein"

	"github.com/provgate/provgate/internal/ecosystem"
)

// twins finds the approved names that a new one could be mistaken for.
type twins struct {
	*basis
	// inherited has the releases that only other packages ask for. A slip of the user's cannot have brought those in.
	inherited map[string]bool
}

// twinsIn suspects every package if it is not told who needs what.
func (c *Checker) twinsIn(needs map[string][]string) twins {
	t := twins{basis: c.basis, inherited: map[string]bool{}}
	for _, needed := range needs {
		for _, release := range needed {
			t.inherited[release] = true
		}
	}
	for from, needed := range needs {
		// The project's workspaces count as the project.
		if from == "" || strings.Contains(from, "download_url=file") {
			for _, release := range needed {
				delete(t.inherited, release)
			}
		}
	}
	return t
}

// of returns the approved name that a pin's looks like, or "".
func (t twins) of(pin *ecosystem.Pin) string {
	isNew := len(t.history.versions(t.Ecosystem.Name(), pin.Name)) == 0
	isYoung := pin.Published.IsZero() || t.now.Sub(pin.Published) < squatterLife
	if !isNew || !isYoung || pin.Inherited || t.inherited[pin.Release()] {
		return ""
	}
	return lookalike(pin.Name, t.history.approvedNames(t.Ecosystem.Name()))
}

// approvedNames indexes each approved name under itself and under every way of
// dropping one letter from it. Two names within one edit share such a key.
func (h *history) approvedNames(eco string) map[string]string {
	known, _ := h.names.Do(eco, func() (map[string]string, error) { return h.indexNames(eco), nil }) // it cannot fail
	return known
}

func (h *history) indexNames(eco string) map[string]string {
	known := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(h.byName)) {
		if name, ours := strings.CutPrefix(key, eco+"/"); ours {
			for _, variant := range variants(name) {
				known[variant] = name
			}
		}
	}
	return known
}

var punctuation = strings.NewReplacer("-", "", "_", "", ".", "", "@", "", "/", "")

func variants(name string) []string {
	const shortest = 5 // below this, most names are one edit from another
	bare := punctuation.Replace(strings.ToLower(name))
	all := []string{bare}
	for i := 0; len(bare) >= shortest && i < len(bare); i++ {
		all = append(all, bare[:i]+bare[i+1:])
	}
	return all
}

func lookalike(name string, known map[string]string) string {
	scope, _ := path.Split(name)
	for _, variant := range variants(name) {
		twin := known[variant]
		// Whoever owns a scope, a group or a path may name its packages alike.
		if twin == "" || (scope != "" && strings.HasPrefix(twin, scope)) {
			continue
		}
		// A word more, as in plugin and plugin-x, is how forks are named. Nobody types one by mistake.
		if strings.HasPrefix(name, twin+"-") || strings.HasPrefix(twin, name+"-") {
			continue
		}
		a := variants(name)[0]
		b := variants(twin)[0]
		// This tells two swapped letters from two changed ones.
		sameLetters := slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b))))
		if levenshtein.Distance(a, b, nil) <= 1 || sameLetters {
			return twin
		}
	}
	return ""
}

// squatterLife is the age past which a release with a similar name is far more likely a neighbour than an impostor.
const squatterLife = 2 * 365 * 24 * time.Hour
