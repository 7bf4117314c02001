package npm

import (
	"slices"
	"strings"

	"deps.dev/util/semver"
)

// skipUnfit marks the optional packages that do not suit this machine, and those that only they need.
func (l *pnpmLayout) skipUnfit() error {
	next := map[*pnpmNode][]*pnpmNode{}
	unfit := map[*pnpmNode]bool{}
	for _, node := range slices.Concat(l.importers, l.packages) {
		next[node] = node.targets()
	}
	var left []*pnpmNode
	for _, node := range l.packages {
		suits, err := l.suits(node)
		if err != nil {
			return err
		}
		if !suits {
			unfit[node] = true
			left = append(left, node)
		}
	}
	installed := reach(l.importers, next, unfit)
	below := reach(left, next, nil)
	for _, node := range l.packages {
		node.skipped = !installed[node]
		switch {
		case node.skipped && (!node.optional || !below[node]):
			return leftToTool("nothing needs %s", node.key)
		case !node.skipped && node.optional && below[node] && !l.release.rewritten:
			return leftToTool("pnpm 10 installs %s or not, by the way on which it first comes to it", node.key)
		}
	}
	return nil
}

// suits reports whether a package is installed here, if anything needs it.
func (l *pnpmLayout) suits(node *pnpmNode) (bool, error) {
	wanted := managedPackage{OS: node.OS, CPU: node.CPU, Libc: node.Libc}
	if node.optional && l.release.rewritten {
		wanted = withNamedPlatform(wanted, node.name)
	}
	if !wanted.runsHere() {
		if !node.optional {
			return false, leftToTool("%s is required, but is for another platform", node.key)
		}
		return false, nil
	}
	if !node.optional && !l.options.isOn("enginestrict", false) {
		return true, nil
	}
	listed, _ := node.Engines.(map[string]any)
	engines := pnpmOptions(listed)
	if engines["node"] == nil && engines["pnpm"] == nil {
		return true, nil
	}
	_, err := semver.NPM.ParseConstraint(engines.text("node", "*"))
	suits := satisfies(engines.text("node", ""), l.node())
	if err != nil || !isExact(l.node()) || (!suits && !node.optional) || !satisfies(engines.text("pnpm", ""), l.release.version) {
		return false, leftToTool("%s may not suit this Node or this pnpm", node.key)
	}
	return suits, nil
}

// The words in a package's name that pnpm 12 takes for a platform. After each comes what it means, if that is another.
const (
	systemWords = "aix android darwin macos=darwin osx=darwin freebsd linux netbsd openbsd openharmony sunos win32 windows=win32"
	cpuWords    = "arm armv6=arm armv7=arm arm64 aarch64=arm64 ia32 loong64 mips64el ppc64 ppc64le=ppc64 riscv64 s390x x64 amd64=x64 wasm32"
	libcWords   = "glibc gnu=glibc gnueabihf=glibc musl musleabihf=musl"
)

// withNamedPlatform fills in what a package does not declare from a name such as tool-linux-x64-musl.
func withNamedPlatform(p managedPackage, name string) managedPackage {
	parts := nameParts(strings.ToLower(name[strings.Index(name, "/")+1:]))
	named := func(declared words, known string) words {
		if len(declared) > 0 {
			return declared
		}
		for pair := range strings.FieldsSeq(known) {
			if word, _, _ := strings.Cut(pair, "="); slices.Contains(parts, word) {
				declared = append(declared, pair[strings.Index(pair, "=")+1:])
			}
		}
		return declared
	}
	filled := managedPackage{OS: named(p.OS, systemWords), CPU: named(p.CPU, cpuWords), Libc: named(p.Libc, libcWords)}
	declaresAny := len(p.OS)+len(p.CPU)+len(p.Libc) > 0
	if declaresAny || (len(filled.OS) > 0 && len(filled.CPU)+len(filled.Libc) > 0) {
		return filled
	}
	return p
}
