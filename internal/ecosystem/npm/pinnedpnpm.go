package npm

import (
	"bytes"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A pnpm that the lockfile pins is one of the lockfile's packages, and needs no approval of its own. So it lies in the
// project's tree, where pnpm leaves hidden folders alone.
const (
	pinnedFolder   = modules + "/.pinned-pnpm"
	pinnedCommands = pinnedFolder + "/" + commandsFolder
)

// asksForPnpm reports whether the pin means the pnpm that a lockfile pins.
func (p managerPin) asksForPnpm(locked string) bool {
	return p.tool == "pnpm" && locked != "" && (p.release() == locked || (p.loose && (p.version == "" || inRange(p.release(), locked))))
}

// choosePnpm takes the lockfile's pnpm if package.json asks for it.
func (r *managedRequest) choosePnpm() {
	wanted := readPin(r.file, "pnpm")
	locked := r.pins[purlOf("pnpm", r.lockedPnpm)]
	if locked == nil || !wanted.asksForPnpm(r.lockedPnpm) {
		return
	}
	r.Pnpm = r.lockedPnpm
	if _, hash, _ := strings.Cut(wanted.version, "+"); isCorepackHash(hash) {
		locked.Checksum = hash
	}
}

// locksItsPnpm reports whether choosePnpm will take one. It reads only the lockfile's first document, which is about pnpm itself.
func locksItsPnpm(lock ecosystem.Lockfile, wanted managerPin) bool {
	if lock.File != pnpmLock || wanted.tool != "pnpm" || !bytes.Contains(head(lock.Data), []byte("packageManagerDependencies")) {
		return false
	}
	first, _, _ := bytes.Cut(lock.Data, []byte("\n---"))
	own, err := managers[pnpmLock].parseLock(first)
	return err == nil && wanted.asksForPnpm(own.lockedPnpm)
}
