//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	reg "github.com/provgate/provgate/internal/testregistry"

	"github.com/provgate/provgate/internal/testenv"
)

func TestLimitOnALockfile(t *testing.T) {
	w := newWorld(t)
	w.lock()
	w.check(os.Truncate(w.path("package-lock.json"), 256<<20+1))
	w.pg("approve", "--yes").refused("limit of 256 MiB for a document")
}

func TestLimitOnAPolicyFromAPipe(t *testing.T) {
	newWorld(t).host("sh", "-c", "yes '#' | head -c 4194305 | provgate policy check /dev/stdin").refused("limit of 4 MiB")
}

func TestLimitsOnUnpacking(t *testing.T) {
	t.Parallel()
	for reason, size := range map[string]int64{"more than 16 GiB": 16<<30 + 1, "more than 500 times": 64<<20 + 1} {
		t.Run(reason, func(t *testing.T) {
			w := newWorld(t)
			// A header is enough: the content must never be waited for.
			var archive bytes.Buffer
			w.check(tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "package/zeros", Size: size}))
			left := w.publish("left")
			left.Tarball, left.Integrity = archive.Bytes(), reg.Integrity(archive.Bytes())
			w.lock(left)
			w.pg("approve", "--yes").refused(reason, "which is the limit")
		})
	}
}

func TestLimitOnAnImagesManifests(t *testing.T) {
	s := newShipyard(t)
	var children []*reg.Image
	for range 513 {
		children = append(children, reg.NewImage(nil))
	}
	app := s.signed("acme/app:1", reg.NewIndex(children...))
	s.demand(s.keyLine("ci"))
	s.approveImage(app.ref).refused("more than 512 manifests")
}

func TestLimitOnAnImagesReferrers(t *testing.T) {
	s := newShipyard(t)
	app := s.push("acme/app:1", uniqueImage())
	for i := range 513 {
		s.images.Attach(app.repository, app.Image, reg.Blob{MediaType: reg.BundleType, Content: fmt.Append(nil, i)})
	}
	s.demand(s.keyLine("ci"))
	s.approveImage(app.ref).refused("more than 512 referrers")
}

func TestEveryCommandHoldsTheLimitOnPackages(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"), w.publish("right"))
	w.policy("limits {\n  packages = 1\n}\n")
	for _, command := range []string{"status", "approve --yes", "run --approve -- true", "run -- true", "materialize"} {
		w.pg(strings.Fields(command)...).refused("more than 1 packages, which is the limit")
	}
	w.neverAsked(w.public, "left")
}

// largeProject has enough files for a recording to see them through an overlay.
func largeProject(t *testing.T) *world {
	w := newWorld(t)
	w.lock()
	w.host("sh", "-ec", `mkdir -p src/.git src/node_modules; echo kept > src/kept; cd src; seq 3100 | xargs touch`).ok()
	return w
}

func TestRecordingCopiesLittleOfALargeProject(t *testing.T) {
	w := largeProject(t)
	w.write(".npmrc", "//npm.acme.test/:_authToken=project-secret\n")
	w.host("sh", "-ec", "mkdir gone; echo broken > gone/package-lock.json").ok()
	const script = `stat -f -c %T .; cat src/kept .npmrc; ls -A src | grep -v '^[0-9]'; echo lost > src/kept; rm -r src/1 gone
		echo '{"name": "renamed"}' > package.json`
	w.pg("approve", "--yes", "--", "sh", "-ec", script).ok().prints("overlay", "kept\n").
		never("project-secret", "node_modules", ".git", "left out")
	if w.read("src/kept") != "kept\n" || w.read("src/1") != "" || !strings.Contains(w.read("package.json"), "renamed") {
		t.Fatal("the wrong files came back")
	}
}

func TestLargeProjectsOwnArchiveIsApprovedAfterARecording(t *testing.T) {
	w := largeProject(t)
	testenv.Need(t, "npm")
	w.write("src/left.tgz", string(w.publish("left").Tarball))
	w.pg("approve", "--yes", "--", "npm", "install", "./src/left.tgz").ok().says("left")
	w.node("require('left')").ok()
}

func TestLargeProjectIsCopiedWhereAnOverlayWillNotDo(t *testing.T) {
	w := largeProject(t)
	record := func(script string) result {
		return w.pg("approve", "--yes", "--", "sh", "-ec", "cat src/kept; "+script)
	}
	// The kernel takes no option of that length.
	w.env = append(w.env, "PROVGATE_HOME="+w.root+"/"+strings.Repeat("x", 250))
	record("true").ok().prints("kept").says("copying the whole project")
	w.env = append(w.env, "PROVGATE_HOME="+w.project+"/src/state")
	record("test ! -e src/state").ok().prints("kept").never("copying the whole project")
}
