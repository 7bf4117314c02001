//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/durable"
)

// keptRoot stands for the world's root in a kept run log, which nothing signs.
const keptRoot = "/kept"

// Today's version writes a state folder, which must open as the kept ones do. KEEP_STATE=NAME keeps it: see testdata/README.md.
func TestStateWrittenNowOpens(t *testing.T) {
	w := newWorld(t)
	const registry = "http://npm.acme.test/"
	w.env = append(w.env, "PATH=/usr/bin:/bin")
	w.write(w.home+"/.npmrc", "registry="+registry+"\nproxy="+w.public.URL)
	w.policy(`approval { valid_for = "1752000h" }`) // 200 years
	tarball := registry + "left/-/left-1.0.0.tgz"
	left := w.public.Publish(pkg{Name: "left", Dist: JSON{"tarball": tarball}})
	w.lockWith(nil, JSON{"node_modules/left": left.Locked(JSON{"resolved": tarball})}, left)
	w.recipe("cat node_modules/left/index.js > out/built.txt")
	w.commit()
	w.host("git", "remote", "add", "origin", "https://git.acme.test/acme/app").ok()
	w.pg("build", "--approve").ok()
	w.pg("revoke", "pkg:npm/withdrawn").ok()
	w.addPlugin("tool", w.shellArchive("tool.tgz")).ok()
	w.sh("exit 3").exits(3)

	// Left out are shortcuts that hold this machine's paths, and the link beside the artifact, so that the kept one is needed.
	w.host("sh", "-ec", `cd "$1"; mkdir kept; cp -a home/app kept/project; cp -a state kept/state; cd kept
		rm -rf project/.git project/dist/*.link state/homes state/written state/lookups state/throwaway state/mountpoints state/history/last state/store/unsynced/*
		sed -i "s|$1|$2|g" state/logs/*
		find project state -printf '%y %m %p\n' | LC_ALL=C sort -k3 > modes`, "sh", w.root, keptRoot).ok()
	kept := w.root + "/kept"
	w.host("grep", "-rlF", "-e", w.root, "-e", binDir, "-e", "127.0.0.1", kept).exits(1)
	t.Run("opens", func(t *testing.T) { keptWorld(t, kept).opensWhole() })

	if name := os.Getenv("KEEP_STATE"); name != "" {
		w.check(os.CopyFS(keptStates+"/"+name, os.DirFS(kept)))
	}
}

// keptWorld has a copy of a kept project and state. git keeps neither modes nor empty folders, so a list gives those.
func keptWorld(t *testing.T, dir string) *world {
	w := newWorld(t)
	w.staysOnLoopback()
	w.write(w.home+"/.npmrc", "")
	w.check(durable.RemoveAll(w.project))
	w.project = w.root + "/project"
	modes, err := os.ReadFile(dir + "/modes")
	w.check(err)
	for line := range strings.Lines(string(modes)) {
		if fields := strings.Fields(line); fields[0] == "f" {
			content, err := os.ReadFile(dir + "/" + fields[2])
			w.check(err)
			w.write(w.root+"/"+fields[2], string(content))
		}
	}
	w.write(w.root+"/modes", string(modes))
	w.host("sh", "-ec", `cd ..; grep ^d modes | cut -d' ' -f3 | xargs mkdir -p
		for mode in $(cut -d' ' -f2 modes | sort -u); do grep "^. $mode " modes | cut -d' ' -f3 | xargs chmod $mode; done`).ok()
	return w
}
