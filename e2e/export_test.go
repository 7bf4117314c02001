//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// exportBundle returns the first root.
func exportBundle(w *world, file string, args ...string) string {
	w.Helper()
	var report struct{ Exported struct{ Root string } }
	w.pg(append([]string{"--json", "store", "export", file}, args...)...).ok().decode(&report)
	return report.Exported.Root
}

func exportEntries(w *world, file string) (entries []reg.Entry) {
	w.Helper()
	for archive := tar.NewReader(strings.NewReader(w.read(file))); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return entries
		}
		w.check(err)
		content, _ := io.ReadAll(archive)
		entries = append(entries, reg.Entry{Header: *header, Content: string(content)})
	}
}

// exportPacked has no end marker, like a copy that stopped between two files.
func exportPacked(entries ...reg.Entry) string {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, e := range entries {
		archive.WriteHeader(&tar.Header{Name: e.Name, Mode: 0o644, Size: int64(len(e.Content))})
		io.WriteString(archive, e.Content)
	}
	archive.Flush()
	return packed.String()
}

func exportRuns(w *world, name string) {
	w.Helper()
	w.pg("run", "--", "cat", "node_modules/"+name+"/index.js").ok().prints(name + "@1.0.0")
}

func TestExportCarriesAProjectAcrossAnAirGap(t *testing.T) {
	w := newWorld(t)
	left, elsewhere := w.publish("left"), w.public.Publish(pkg{Name: "elsewhere", Fields: JSON{"os": []string{"aix"}}})
	w.lockWith(JSON{"optionalDependencies": JSON{"elsewhere": "1.0.0"}}, JSON{"node_modules/elsewhere": elsewhere.Locked(JSON{"optional": true})}, left)
	w.pg("store", "export", "../bundle.tar").refused("not approved")
	w.absent("../bundle.tar")
	w.pg("approve", "--yes").ok()
	root := exportBundle(w, "../bundle.tar")
	w.host("tar", "-tf", "../bundle.tar").ok().prints("bundle.json\n", replicaObject(left), replicaObject(elsewhere)).never(".key", "seen.json")
	replicaUpstream(w, false)
	w.public.Requests()

	gapped := replicaMachine(w, "gapped")
	gapped.pg("store", "import", "../bundle.tar").exits(125).says("--root")
	gapped.pg("--offline", "store", "import", "../bundle.tar", "--root", root).ok().says("1 manifest and 2 artifacts")
	exportRuns(gapped, "left")
	gapped.pg("store", "import", "../bundle.tar").ok()
	replicaServe(gapped, "--offline", "serve", "--all", "--listen", "127.0.0.1:0").serves(left, elsewhere)

	// What has come in can be passed on.
	exportBundle(gapped, "../onward.tar", "--all")
	further := replicaMachine(w, "further")
	further.pg("store", "import", "../onward.tar", "--root", root).ok()
	exportRuns(further, "left")

	w.lock(w.publish("unapproved"))
	gapped.pg("run", "--", "true").refused("not approved")
	w.neverAsked(w.public, "/")
}

// exportAcross returns a machine that has nothing but a bundle.
func exportAcross(w *world, args ...string) *world {
	w.Helper()
	root := exportBundle(w, "../bundle.tar", args...)
	replicaUpstream(w, false)
	gapped := replicaMachine(w, "gapped")
	gapped.pg("store", "import", "../bundle.tar", "--root", root).ok()
	return gapped
}

func TestExportCarriesPythonAndGo(t *testing.T) {
	w := pythonWorld(t)
	w.env = append(w.env, "GOPROXY="+w.public.URL+reg.Proxy, "GOFLAGS=-buildvcs=false")
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left-pad"})))
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.pg("approve", "--yes").ok()
	exportAcross(w).pg("run", "--", "sh", "-c", "python -c 'import left_pad' && go list -deps .").ok().prints("lib.test/left")
}

func TestExportOfAllCarriesAScriptsDownload(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	const address = "http://files.acme.test/tool.bin"
	proxy := w.registry()
	proxy.Intercept(func(reply http.ResponseWriter, _ *http.Request) bool { io.WriteString(reply, "a binary"); return true })
	w.env = append(w.env, "HTTP_PROXY="+proxy.URL)
	w.lock(w.public.Publish(scripted("fetcher", "probe get "+address+" > tool")))
	w.pg("allow", "scripts:pkg:npm/fetcher").ok()
	w.pg("approve", "--yes").ok()
	w.pg("approve", "--yes", "--download", address).ok()
	exportAcross(w, "--all").pg("run", "--offline", "--", "cat", "node_modules/fetcher/tool").ok().prints("a binary")
}

func TestExportBringsRevocationsAndNoRollback(t *testing.T) {
	w := newWorld(t)
	left, right := w.publish("left"), w.publish("right")
	root := replicaTeam(w, left)
	w.lock(right)
	w.pg("approve", "--yes").ok()
	exportBundle(w, "../old.tar", "--all")
	w.pg("revoke", "--reason", "stolen token", "pkg:npm/left@1.0.0").ok()
	w.pg("store", "export", "--all", "../new.tar").ok().says("left out some artifacts of app", "stolen token", "2 manifests and 1 artifact", "its trust files expire on")

	gapped := replicaMachine(w, "gapped")
	gapped.pg("store", "import", "../old.tar", "--root", root).ok()
	w.lock(left)
	exportRuns(gapped, "left")
	gapped.pg("store", "import", "../new.tar").ok()
	gapped.pg("store", "import", "../old.tar").refused("rolled back").never("provgate-bundle-")
	gapped.pg("run", "--", "true").refused("stolen token")
	w.lock(right)
	exportRuns(gapped, "right")
}

func TestExportThatIsDamagedChangesNothing(t *testing.T) {
	w := newWorld(t)
	left, right := w.publish("left"), w.publish("right")
	root := replicaTeam(w, left)
	exportBundle(w, "../first.tar")
	w.lock(left, right)
	w.pg("approve", "--yes").ok()
	exportBundle(w, "../second.tar")
	w.lock(left)
	stranger := replicaMachine(w, "stranger")
	stranger.pg("approve", "--yes").ok()
	exportBundle(stranger, "../foreign.tar")

	whole, entries := w.read("../second.tar"), exportEntries(w, "../second.tar")
	change := func(part string, to func(string) string) string {
		changed := exportEntries(w, "../second.tar")
		for i := range changed {
			if strings.Contains(changed[i].Name, part) {
				changed[i].Content = to(changed[i].Content)
			}
		}
		return exportPacked(changed...)
	}
	flip := func(content string) string { return "x" + content[1:] }
	extra := func(name string) reg.Entry { return reg.Entry{Header: tar.Header{Name: name}, Content: "x"} }
	cases := []struct {
		content string
		status  int
		says    string
	}{
		{"", 125, "no bundle"},
		{string(left.Tarball), 125, "no bundle"},
		{change("bundle.json", func(string) string { return `{"version":2}` }), 125, "format 2"},
		{exportPacked(entries[:3]...), 125, "cut short"},
		{exportPacked(entries[:len(entries)-1]...), 125, "cut short"},
		{whole[:strings.Index(whole, entries[len(entries)-1].Content)+20], 125, "cut short"},
		{change(replicaObject(right), flip), 77, "right@1.0.0"},
		{change("snapshot.json", flip), 77, "not what was signed"},
		{change("targets/manifests/", flip), 77, "not what was signed"},
		{exportPacked(append(entries, extra("blobs/sha512/00"))...), 77, "no manifest in it pins"},
		{exportPacked(entries[0], extra("../outside")), 77, "leaves the bundle"},
		{w.read("../foreign.tar"), 77, "first root"},
	}

	gapped := replicaMachine(w, "gapped")
	gapped.pg("store", "import", "../first.tar", "--root", root).ok()
	replicaUpstream(w, false)
	const listTrust = `cd "$PROVGATE_HOME" && find . -type f ! -path './store/*' -exec sha256sum {} + | sort`
	// One follows the team already, and the other would lose its personal approvals.
	for _, machine := range []*world{gapped, stranger} {
		before := machine.host("sh", "-c", listTrust).ok().prints("seen.json").stdout
		for i, c := range cases {
			w.write("../bad.tar", c.content)
			machine.pg("store", "import", "../bad.tar", "--root", root).exits(c.status).says(c.says).never("provgate-bundle-")
			if after := machine.host("sh", "-c", listTrust).ok().stdout; after != before {
				t.Fatalf("case %d changed the trust files from\n%s\nto\n%s", i, before, after)
			}
		}
		exportRuns(machine, "left")
	}
	gapped.pg("store", "import", "../foreign.tar").refused("first root")
	gapped.pg("store", "import", "../second.tar").ok()
	w.lock(left, right)
	exportRuns(gapped, "right")
}

func TestExportWritesTheSnapshotAsADrive(t *testing.T) {
	testenv.Need(t, "tar", "mkfs.erofs", "fsck.erofs")
	w := newWorld(t)
	w.lock(w.public.Publish(pkg{Name: "tool", Fields: JSON{"bin": JSON{"tool": "index.js"}}, Files: map[string]string{"empty": "", strings.Repeat("long", 40): "name"}}))
	w.write("services/web/package.json", w.read("package.json"))
	w.write("services/web/package-lock.json", w.read("package-lock.json"))
	w.host("git", "init", "-q").ok()
	w.pg("store", "export", "--format", "tar", "../drive").refused("not approved")
	mounted := w.sh(listTree).ok().prints("node_modules/.bin/tool l", "services/web/node_modules/tool/index.js 755").stdout
	w.pg("store", "export", "--format", "zip", "../drive").exits(2)
	w.absent("../drive")

	other := replicaMachine(w, "other")
	other.pg("approve", "--yes").ok()
	for format, unpack := range map[string]string{"tar": "mkdir tar; tar -xpf drive -C tar", "erofs": "fsck.erofs --extract=erofs --preserve-perms drive"} {
		w.pg("store", "export", "--format", format, "../drive").ok()
		if got := w.host("sh", "-ec", "cd ..; umask 022; "+unpack+" >&2; cd "+format+"; "+listTree).ok().stdout; got != mounted {
			t.Errorf("%s has\n%s\nand a run has\n%s", format, got, mounted)
		}
		other.host("sh", "-c", "umask 077; provgate store export --format "+format+" ../again").ok()
		w.host("cmp", "../drive", "../again").ok()
	}

	var report struct {
		Mounts []struct{ Path, Target string }
	}
	w.pg("--json", "store", "path").ok().decode(&report)
	if len(report.Mounts) != 2 {
		t.Fatalf("the mounts are %v", report.Mounts)
	}
	for _, mount := range report.Mounts {
		w.host("diff", "-r", mount.Path, w.home+"/tar"+strings.TrimPrefix(mount.Target, w.project)).ok()
	}
}
