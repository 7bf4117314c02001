//go:build linux

package e2e

import (
	"testing"
	"time"
)

func TestRebuildPublishedCrate(t *testing.T) {
	w, _ := cargoWorld(t, "")
	h := w.gitHost()
	const original = "[package]\nname = 'left'\nversion.workspace = true\nedition = '2021'\n[dependencies]\nright = '1'\n"
	// The crate is as an older cargo packs it: with no targets spelled out, and no Cargo.lock.
	rebuild := func(version, needs string, planted map[string]string) result {
		commit := h.commit("left", map[string]string{
			"Cargo.toml":             "[workspace]\nresolver = '2'\nmembers = ['crates/*']\n[workspace.package]\nversion = '" + version + "'\n",
			"rust-toolchain.toml":    "[toolchain]\nchannel = '1.1.0'\n",
			"crates/left/Cargo.toml": original,
			"crates/left/src/lib.rs": "",
		}, "", "")
		planted["src/lib.rs"] = ""
		planted["Cargo.toml.orig"] = original
		planted["Cargo.toml"] = "[package]\nname = 'left'\nversion = '" + version + "'\nedition = '2021'\n[dependencies.right]\nversion = '1'\n" + needs
		planted[".cargo_vcs_info.json"] = `{"git": {"sha1": "` + commit + `", "dirty": true}, "path_in_vcs": "crates/left"}`
		w.public.Crate(release{Name: "left", Version: version, Files: planted})
		return w.pg("rebuild", "pkg:cargo/left@"+version, "--source", h.dir+"/left.git")
	}
	// A library matches even while its dependency cannot be locked.
	w.public.Crate(release{Name: "right", Version: "2.0.0", Age: 90 * 24 * time.Hour})
	rebuild("0.9.0", "", map[string]string{}).ok().prints("equivalent").never("cargo-library-lock")

	w.public.Crate(release{Name: "right", Age: 90 * 24 * time.Hour})
	rebuild("1.0.0", "", map[string]string{}).ok().prints("equivalent", "cargo-manifest", "cargo-library-lock", "cargo-vcs-info")
	rebuild("1.0.1", "", map[string]string{"build.rs": "fn main() {}"}).exits(77).prints("different", "left-1.0.1/build.rs")
	rebuild("1.0.2", "[dependencies.evil]\nversion = '1'\n", map[string]string{}).exits(77).prints("different", "left-1.0.2/Cargo.toml", "evil")
	w.neverAsked(w.public, "evil")
}
