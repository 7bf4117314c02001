package ecosystem

import (
	"cmp"
	"slices"
	"strings"
)

// A RuntimeChoice is what has come of a project's wishes.
type RuntimeChoice struct {
	Wishes []RuntimeWish
	// Release is the one to use. Usual says that it would run anyway. Its Program is empty if there is none at all.
	Release RuntimeRelease
	Usual   bool
	// Pinned is the wish for one release that decided, if there was one.
	Pinned *RuntimeWish
	// Unmet are the preferences that the release does not meet.
	Unmet []RuntimeWish
}

// HasPin reports whether the project asks for one release, whether or not that is installed.
func (c RuntimeChoice) HasPin() bool {
	return slices.ContainsFunc(c.Wishes, func(w RuntimeWish) bool { return w.Pin })
}

// Choose picks a release. describe is given a path at which there may be a program, and returns the zero value for
// one that must not be used. The error is that of a hard wish which no release meets.
func (r *Runtime) Choose(wishes []RuntimeWish, describe func(program string) RuntimeRelease) (RuntimeChoice, error) {
	usual := describe(r.usual())
	choice := RuntimeChoice{Wishes: wishes, Release: usual, Usual: true}
	fitting := []RuntimeRelease{usual}
	mayPreferAnother := func(w RuntimeWish) bool { return w.Newest || (w.Pin && r.Varied) || !w.Names(usual) }
	if usual.Version == "" || slices.ContainsFunc(wishes, mayPreferAnother) {
		fitting = r.releases(usual, describe)
	}
	installed := fitting
	for _, wish := range slices.SortedStableFunc(slices.Values(wishes), byWeight) {
		narrowed := r.narrow(fitting, wish)
		switch {
		case len(narrowed) > 0 && wish.Pin:
			choice.Pinned = &wish
			fitting = narrowed
		case len(narrowed) > 0:
			fitting = narrowed
		case wish.Hard && !r.mayHideMore(usual):
			return choice, r.Unmet(wish, installed)
		case wish.Pin || !r.mayHideMore(usual):
			choice.Unmet = append(choice.Unmet, wish)
		}
	}
	// What a shim starts may well be in the range, and is what would run outside.
	leftToShim := usual.Program != "" && usual.Version == "" && choice.Pinned == nil && r.Programs == nil
	if len(fitting) > 0 && !leftToShim {
		choice.Release = r.best(fitting, usual)
		choice.Usual = choice.Release.Program == usual.Program
	}
	return choice, nil
}

// byWeight puts what must hold first, and a pin before a range that is only preferred.
func byWeight(a, b RuntimeWish) int {
	weight := func(w RuntimeWish) int {
		switch {
		case w.Hard && !w.Pin:
			return 0
		case w.Pin:
			return 1
		}
		return 2
	}
	return weight(a) - weight(b)
}

// releases returns those whose versions are known, the usual one first.
func (r *Runtime) releases(usual RuntimeRelease, describe func(string) RuntimeRelease) (found []RuntimeRelease) {
	add := func(release RuntimeRelease) {
		if release.Version != "" && !slices.ContainsFunc(found, func(known RuntimeRelease) bool { return known.Program == release.Program }) {
			found = append(found, release)
		}
	}
	add(usual)
	for _, program := range r.programs() {
		add(describe(program))
	}
	return found
}

// mayHideMore reports whether the usual program could start a release that provgate does not know of.
func (r *Runtime) mayHideMore(usual RuntimeRelease) bool {
	if usual.Program == "" || usual.Version != "" || r.Programs != nil {
		return false
	}
	shim := r.usual()
	return !slices.ContainsFunc(r.Managers(), func(m VersionManager) bool { return m.Root != "" && strings.HasPrefix(shim, m.Root+"/") })
}

// narrow keeps the releases that a wish names or, failing those, the nearest of its line.
func (r *Runtime) narrow(releases []RuntimeRelease, w RuntimeWish) []RuntimeRelease {
	keep := func(from []RuntimeRelease, test func(RuntimeRelease) bool) []RuntimeRelease {
		return slices.DeleteFunc(slices.Clone(from), func(release RuntimeRelease) bool { return !test(release) })
	}
	named := keep(releases, w.fits)
	if called := keep(named, func(release RuntimeRelease) bool { return slices.Contains(release.Names, w.Text) }); len(called) > 0 {
		named = called
	}
	if len(named) > 0 && w.Newest {
		return []RuntimeRelease{slices.MaxFunc(named, compareReleases)}
	}
	if len(named) > 0 || len(VersionNumbers(w.Version)) <= r.Line {
		return named
	}
	line := keep(releases, func(release RuntimeRelease) bool {
		return w.allows(release) && slices.Equal(leading(release.Version, r.Line), leading(w.Version, r.Line))
	})
	// A later release has all that the wished one has.
	if later := keep(line, func(release RuntimeRelease) bool { return CompareNumbers(release.Version, w.Version) > 0 }); len(later) > 0 {
		return []RuntimeRelease{slices.MinFunc(later, compareReleases)}
	}
	if len(line) == 0 {
		return nil
	}
	return []RuntimeRelease{slices.MaxFunc(line, compareReleases)}
}

// best prefers the usual release, then a finished one, then the line nearest to the usual, and in that line the newest.
func (r *Runtime) best(fitting []RuntimeRelease, usual RuntimeRelease) RuntimeRelease {
	if r.InOrder || fitting[0].Program == usual.Program {
		return fitting[0]
	}
	distance := func(release RuntimeRelease) int {
		if usual.Version == "" {
			return 0
		}
		difference := leading(release.Version, 1)[0] - leading(usual.Version, 1)[0]
		return max(difference, -difference)
	}
	unfinished := func(release RuntimeRelease) int { return min(strings.Count(release.Version, "-"), 1) }
	return slices.MinFunc(fitting, func(a, b RuntimeRelease) int {
		return cmp.Or(unfinished(a)-unfinished(b), distance(a)-distance(b), compareReleases(b, a))
	})
}
