package fuzz

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/testlocks"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/manifest"
)

// requestOf reads a generated project, and returns the bytes that this took beyond the lockfile's own.
func requestOf(t *testing.T, format testlocks.Format, packages int, limit int64) (request *ecosystem.Request, used, size uint64, err error) {
	dir := t.TempDir()
	if err := format.Write(dir, packages); err != nil {
		t.Fatal(err)
	}
	eco, _ := all.Named(format.Ecosystem)
	lock := ecosystem.Lockfile{Ecosystem: eco, Root: dir, Dir: dir, File: format.Lockfile, Limit: 256 << 20, Packages: limit}
	if lock.Data, err = lock.ReadFile(lock.File); err != nil {
		t.Fatal(err)
	}
	// allocated lags by a little, which would count in a ratio.
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err = eco.Gather(&lock, nil); err == nil {
		request, err = lock.Request()
	}
	runtime.ReadMemStats(&after)
	return request, after.TotalAlloc - before.TotalAlloc, uint64(len(lock.Data)), err
}

func TestEveryLockfileCostsInProportion(t *testing.T) {
	for _, format := range testlocks.Formats {
		t.Run(format.Name, func(t *testing.T) {
			var used [2]uint64
			for i, packages := range []int{200, 2000} {
				request, took, _, err := requestOf(t, format, packages, 2000)
				if err != nil || len(request.Pins) != packages || len(request.Unlocked) > 0 {
					t.Fatalf("%d packages: %v", packages, err)
				}
				used[i] = took
			}
			if used[1] > 20*used[0] {
				t.Errorf("200 packages take %d bytes, and 2000 take %d", used[0], used[1])
			}
		})
	}
}

func TestEveryLockfileIsRefusedWhileItIsCounted(t *testing.T) {
	for _, format := range testlocks.Formats {
		t.Run(format.Name, func(t *testing.T) {
			for _, packages := range []int{11, 10_001} {
				_, used, size, err := requestOf(t, format, packages, 10)
				if !problem.Refused(err) || !strings.Contains(err.Error(), "more than 10 packages, which is the limit") {
					t.Fatalf("%d packages: %v", packages, err)
				}
				// Decoding takes over 2000 bytes for each.
				if used > 4<<20+8*size {
					t.Errorf("refusing %d bytes took %d", size, used)
				}
			}
		})
	}
}

func repeated(count int, format string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

func TestLockfilesPastAFixedLimitAreNamed(t *testing.T) {
	const npmLock = `{"lockfileVersion": 3, "packages": {%s"": {}}}`
	deep := strings.Repeat("[", 100_000)
	for _, c := range [][4]string{
		{"npm", "bun.lock", strings.Repeat("[", 5_000_000), "nested more than 10000 deep"},
		{"npm", "package-lock.json", `{"x": ` + deep, "nested more than 10000 deep"},
		{"npm", "pnpm-lock.yaml", "x: " + deep, "nested more than 500 deep"},
		{"npm", "yarn.lock", "__metadata: &a [*a]", "aliases stand for more than"},
		{"npm", "package-lock.json", fmt.Sprintf(npmLock, `"`+strings.Repeat("a/", 100_000)+`node_modules/x": {},`), "256 folders deep"},
		{"npm", "package-lock.json", fmt.Sprintf(npmLock, repeated(600, `"%d/`+strings.Repeat("a/", 200)+`x": {},`)), "100000 folders"},
		{"npm", "pnpm-lock.yaml", "lockfileVersion: '9.0'\nimporters:\n  " + strings.Repeat("a/", 300) + "a: {}\n", "256 folders deep"},
		{"pypi", "uv.lock", "version = 1\n" + repeated(100_000, "k%d = 1\n"), "more keys than"},
		{"pypi", "poetry.lock", "x = " + deep, "nested more than 10000 deep"},
		{"pypi", "Pipfile.lock", `{"x": ` + deep, "nested more than 10000 deep"},
		{"pypi", "requirements.txt", "a==1 ; " + strings.Repeat("(", 100_000), "nested more than 100 deep"},
		{"pypi", "requirements.txt", "a==1 ; " + strings.Repeat("x", 1_000_000), "is not a marker"},
		{"cargo", "Cargo.lock", "[" + strings.Repeat("a.", 100_000) + "a]", "nested more than 10000 deep"},
		{"maven", "pom.xml", "<project>" + strings.Repeat("<a>x", 20_000) + strings.Repeat("</a>", 20_000) + "</project>", "a path of 1024 bytes"},
	} {
		before := allocated()
		_, err := readLockfile(t, c[0], t.TempDir(), c[1:2], c[2])
		if err == nil || !strings.Contains(err.Error(), c[3]) || len(err.Error()) > 3000 {
			t.Errorf("%s, %.40q: %.300v", c[1], c[2], err)
		}
		if used := allocated() - before; used > 128<<20 {
			t.Errorf("%s, %.40q took %d MiB", c[1], c[2], used>>20)
		}
	}
}

func TestLargePackageJSONHasATrueHint(t *testing.T) {
	files := []string{"package-lock.json", "package.json"}
	_, err := readLockfile(t, "npm", t.TempDir(), files, `{"lockfileVersion": 3}`+nextFile+"{}"+strings.Repeat(" ", ecosystem.MaxDeclaring))
	if hints := strings.Join(problem.Hints(err), "\n"); !problem.Refused(err) || !strings.Contains(hints, "the limit is fixed") {
		t.Errorf("%v, with the hints %q", err, hints)
	}
}

func TestPolicyThatNestsByOperatorsIsRefused(t *testing.T) {
	for _, each := range []string{"[*]", ".*", "[a]", "+1", "&&a"} {
		before := allocated()
		_, err := policy.Parse("sandbox.hcl", []byte("version = a"+strings.Repeat(each, 1_000_000)))
		if used := allocated() - before; err == nil || !strings.Contains(err.Error(), "nested too deeply") || used > 64<<20 {
			t.Errorf("a million of %s took %d MiB: %.200v", each, used>>20, err)
		}
	}
}

func TestEveryArchiveIsChargedForTheFoldersThatItImplies(t *testing.T) {
	many := strings.Fields(repeated(100, "top/%d/"+strings.Repeat("a/", 200)+"x "))
	for reason, names := range map[string][]string{
		"256 folders deep":         {"top/" + strings.Repeat("a/", 20_000) + "x"},
		"longer than Linux allows": {"top/" + strings.Repeat("a", 5000)},
		"500 times its size":       many,
	} {
		var listed []reg.Entry
		files := map[string]string{}
		for _, name := range names {
			listed = append(listed, reg.Entry{Header: tar.Header{Name: name}})
			files[name] = ""
		}
		asTar := reg.PlainLayer(listed...).Content
		asZip := reg.Zip("", files)
		for c, packed := range map[[2]string][]byte{
			{"npm"}: asTar, {"cargo"}: asTar, {"pypi", "a-1.tar.gz"}: asTar,
			{"golang"}: asZip, {"maven", "a-bin.zip"}: asZip, {"pypi", "a-1-py3-none-any.whl"}: asZip,
		} {
			eco, _ := all.Named(c[0])
			content := io.NewSectionReader(strings.NewReader(string(packed)), 0, int64(len(packed)))
			budget := archive.NewBudget(policy.DefaultLimits, 2000) // what it would take if it were compressed
			err := eco.Unpack(manifest.Package{Name: "org.apache.maven/apache-maven", File: c[1]}, content, budget, func(string, fs.FileMode, io.Reader) error { return nil })
			if !problem.Refused(err) || !strings.Contains(err.Error(), reason) {
				t.Errorf("%s, for %s: %.200v", c, reason, err)
			}
		}
	}
}
