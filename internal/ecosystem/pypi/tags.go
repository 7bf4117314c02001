package pypi

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// legacyPlatforms are the older names of some manylinux levels.
var legacyPlatforms = map[int]string{17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}

func minorOf(version string) int {
	minor, _ := strconv.Atoi(append(strings.Split(version, "."), "")[1]) // zero supports nothing
	return minor
}

func (i *interpreter) platforms() (platforms []string) {
	machine := "_" + i.Markers["platform_machine"]
	for minor := minorOf(i.Glibc); minor >= 5; minor-- {
		platforms = append(platforms, fmt.Sprint("manylinux_2_", minor, machine))
		if legacyPlatforms[minor] != "" {
			platforms = append(platforms, legacyPlatforms[minor]+machine)
		}
	}
	if i.Glibc == "" {
		platforms = []string{"musllinux_1_2" + machine, "musllinux_1_1" + machine}
	}
	return append(platforms, "linux"+machine)
}

// ranks orders the tags that the interpreter supports as pip does, the best first.
func (i *interpreter) ranks() map[string]int {
	minor := minorOf(i.version())
	abi := append(strings.Split(i.ABI, "-"), "")
	own := fmt.Sprint("cp3", minor)
	pairs := []string{own + "-cp" + abi[1], own + "-abi3", own + "-none"}
	for older := minor - 1; older >= 2; older-- {
		pairs = append(pairs, fmt.Sprint("cp3", older, "-abi3"))
	}
	if strings.HasSuffix(abi[1], "t") { // a free-threaded build has no stable ABI
		pairs = []string{pairs[0], pairs[2]}
	}
	if i.Markers["implementation_name"] == "pypy" {
		own = fmt.Sprint("pp3", minor)
		pairs = []string{own + "-" + abi[0] + "_" + abi[1], own + "-none"}
	}
	generic := []string{fmt.Sprint("py3", minor, "-none"), "py3-none"}
	for older := minor - 1; older >= 0; older-- {
		generic = append(generic, fmt.Sprint("py3", older, "-none"))
	}
	ranks := map[string]int{}
	platforms := i.platforms()
	for _, pair := range slices.Concat(pairs, generic) {
		for _, platform := range platforms {
			ranks[pair+"-"+platform] = len(ranks)
		}
	}
	for _, pair := range append([]string{own + "-none"}, generic...) {
		ranks[pair+"-any"] = len(ranks)
	}
	return ranks
}

// tagsOf expands the tags in a wheel's name, and returns its build number.
func tagsOf(file string) (tags []string, build int) {
	parts := strings.Split(strings.TrimSuffix(file, ".whl"), "-")
	if len(parts) < 5 {
		return nil, 0
	}
	if len(parts) == 6 {
		_, _ = fmt.Sscanf(parts[2], "%d", &build) // one that is no number ranks lowest
	}
	parts = parts[len(parts)-3:]
	for python := range strings.SplitSeq(parts[0], ".") {
		for abi := range strings.SplitSeq(parts[1], ".") {
			for platform := range strings.SplitSeq(parts[2], ".") {
				tags = append(tags, python+"-"+abi+"-"+platform)
			}
		}
	}
	slices.Sort(tags)
	return tags, build
}

// choose returns the purl of the release's best wheel, else of its source.
func (r *release) choose(i *interpreter, ranks map[string]int) (string, error) {
	chosen := ""
	best := len(ranks)
	newest := 0
	for purl, file := range ecosystem.InOrder(r.Files) {
		if isSource(file) {
			chosen = cmp.Or(chosen, purl)
		}
		if !isWheel(file) || r.FromSource {
			continue
		}
		tags, build := tagsOf(file)
		for _, tag := range tags {
			if rank, supported := ranks[tag]; supported && (rank < best || (rank == best && build > newest)) {
				chosen = purl
				best = rank
				newest = build
			}
		}
	}
	if chosen == "" {
		return "", problem.Fail("%w %s: the lockfile has no source for it, and no wheel for Python %s on %s", ecosystem.ErrUnusable, r,
			i.version(), i.platforms()[0]).
			Hint("lock it for this platform, or name another Python in .python-version")
	}
	return chosen, nil
}
