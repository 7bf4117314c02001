//go:build linux

package e2e

import (
	"strings"
	"testing"
	"time"
)

func cargoLibraryWorld(t *testing.T) *world {
	w, _ := cargoWorld(t, "")
	w.host("sh", "-c", "rm src/main.rs; git init -q").ok()
	w.copyIn("../testdata/projects/cargo-library")
	w.public.Crate(release{Name: "left"})
	w.public.Crate(release{Name: "right"})
	return w
}

func TestCargoLibraryIsResolvedOnce(t *testing.T) {
	w := cargoLibraryWorld(t)
	w.public.Crate(release{Name: "left", Version: "1.9.0", Age: time.Hour})
	w.pg("run", "--", "cargo", "tree").refused("to approve it: provgate approve  # or")
	w.neverAsked(w.public, "left")
	w.run("cargo", "test", "--test", "nested", "--", "--nocapture").ok().prints("built with left@1.0.0").says("+ left@1.0.0")
	w.absent("Cargo.lock")

	// Neither a new release nor the project's own version asks for another approval.
	w.public.Crate(release{Name: "left", Version: "1.1.0"})
	for _, file := range []string{"Cargo.toml", "derive/Cargo.toml"} {
		w.write(file, strings.ReplaceAll(w.read(file), "0.1.0", "0.2.0"))
	}
	w.pg("-C", "derive", "run", "--", "cargo", "tree").ok().prints("derive v0.2.0", "left v1.0.0")
	w.pg("approve", "--yes").ok()
	w.pg("run", "--", "cargo", "tree", "--locked").ok().prints("left v1.1.0")

	// A checkout with other settings must not decide for this one.
	w.write(".cargo/config", "[patch.crates-io]\nleft = { path = 'elsewhere' }\n")
	w.pg("run", "--", "true").ok()
	w.pg("status").never("Cargo.toml")
	w.host("rm", ".cargo/config").ok()
	w.pg("status").prints("Cargo.toml")

	w.write("derive/Cargo.toml", w.read("derive/Cargo.toml")+"right = '1'\n")
	w.pg("run", "--", "cargo", "tree").refused("to approve it: provgate approve  # or")
	w.run("cargo", "tree").ok().prints("right v1.0.0")
	w.absent("Cargo.lock")
	w.absent("derive/Cargo.lock")

	w.pg("approve", "--yes", "--", "cargo", "fetch").ok()
	w.host("grep", "-q", "right", "Cargo.lock").ok()
	// A workspace of its own has no use for the lockfile above it.
	w.pg("-C", "fuzz", "run", "--approve", "--", "cargo", "tree").ok().prints("right v1.0.0")
	w.absent("fuzz/Cargo.lock")
}

func TestCargoLibraryIsLeftWithNoLockfile(t *testing.T) {
	w := cargoLibraryWorld(t)
	w.run("cargo", "--version").ok()
	first := w.pause("cargo tree --locked")
	w.pg("run", "--", "sh", "-c", "cargo tree --locked && echo spoilt > Cargo.lock").ok().prints("left v1.0.0")
	if w.read("Cargo.lock") != "" {
		t.Fatal("a run wrote to the project's Cargo.lock")
	}
	first.resume().ok().prints("left v1.0.0")
	w.absent("Cargo.lock")

	killed := w.pause("true")
	w.check(killed.cmd.Process.Kill())
	killed.wait()
	w.pg("run", "--", "cargo", "tree", "--locked").ok().prints("left v1.0.0")
	w.absent("Cargo.lock")

	// What the user's own cargo writes meanwhile is theirs.
	running := w.pause("true")
	w.host("cargo", "generate-lockfile").ok()
	running.resume().ok()
	w.host("grep", "-q", "left", "Cargo.lock").ok()

	w.host("rm", "Cargo.lock").ok()
	w.pg("approve", "--yes", "--", "cargo", "add", "right").ok().says("right@1.0.0")
	w.host("grep", "-q", "right", "Cargo.lock").ok()
}
