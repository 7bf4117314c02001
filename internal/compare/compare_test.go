package compare

import (
	"archive/tar"
	"fmt"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

func TestFiles(t *testing.T) {
	type m = member
	a := m{name: "p/a", body: "one\n"}
	b := m{name: "p/b", body: "two\n"}
	both := zipOf(a, b)
	big := strings.Repeat("line\n", 200_000)
	long := strings.Repeat("n", 300)
	commit := packed(".gz", globalHeader()+tarOf(a))
	unlisted := both[:strings.Index(both, "PK\x01\x02")] + zipOf(a)[strings.Index(zipOf(a), "PK\x01\x02"):]
	for _, c := range []struct{ name, published, rebuilt, verdict, says string }{
		{"same", both, both, Identical, ""},
		{"times", tarOf(m{name: "a", time: 9}), tarOf(m{name: "a"}), Equivalent, times},
		{"owners", tarOf(m{name: "a", uid: 9}), tarOf(m{name: "a"}), Equivalent, owners},
		{"order", zipOf(b, a), both, Equivalent, order},
		{"umask", zipOf(m{name: "a", mode: 0o664}), zipOf(m{name: "a"}), Equivalent, permissions},
		{"compression", packed(".xz", tarOf(a)), packed(".zst", tarOf(a)), Equivalent, compression},
		{"deb", debOf(".xz", a), debOf(".gz", a), Equivalent, compression},
		{"folders", zipOf(m{name: "p/"}, a), zipOf(a), Equivalent, folders},
		{"long name", tarOf(m{name: long, time: 9}), tarOf(m{name: long}), Equivalent, times},
		{"git archive", commit, globalHeader() + tarOf(a), Equivalent, compression},
		{"record", zipOf(m{name: "p.dist-info/RECORD", body: "a\nb\n"}), zipOf(m{name: "p.dist-info/RECORD", body: "b\na\n"}), Equivalent, recordOrder},
		{"added", both, zipOf(a), Different, "p/b added"},
		{"missing", tarOf(a), tarOf(a, b), Different, "p/b missing"},
		{"added to a deb", debOf(".gz", m{name: "./x"}), debOf(".gz"), Different, "data.tar/x added"},
		{"writable in a deb", debOf(".gz", m{name: "x", mode: 0o666}), debOf(".gz", m{name: "x"}), Different, "+mode 0666"},
		{"empty folder", tarOf(a, m{name: "q/"}), tarOf(a), Different, "q added"},
		{"executable", zipOf(m{name: "a", mode: 0o755}), zipOf(m{name: "a"}), Different, "+mode 0755"},
		{"setuid owner", tarOf(m{name: "a", mode: 0o4755}), tarOf(m{name: "a", mode: 0o4755, uid: 9}), Different, "+owner 0"},
		{"link", tarOf(m{name: "a", kind: tar.TypeSymlink, link: "x"}), tarOf(m{name: "a"}), Different, `+link to "x"`},
		{"capability", tarOf(m{name: "a", pax: map[string]string{"SCHILY.xattr.security.capability": "x"}}), tarOf(m{name: "a"}), Different, "capability"},
		{"record over lines", tarOf(m{name: "a", pax: map[string]string{"comment": "x\ny"}}), tarOf(m{name: "a"}), Different, "spans lines"},
		{"duplicate", tarOf(a, a), tarOf(a), Different, "two entries"},
		{"case", tarOf(m{name: "a"}, m{name: "A"}), tarOf(m{name: "A"}, m{name: "a"}), Different, "order of entries matters"},
		{"accent", tarOf(m{name: "\u00e9"}, m{name: "e\u0301"}), tarOf(m{name: "e\u0301"}, m{name: "\u00e9"}), Different, "order of entries matters"},
		{"cleaned", tarOf(m{name: "./a"}), tarOf(m{name: "a"}), Different, `+name "./a"`},
		{"escape", tarOf(m{name: "../a", time: 9}), tarOf(m{name: "../a"}), Different, "leaves"},
		{"after tar", tarOf(a) + tarOf(b), tarOf(a), Different, "after its end"},
		{"after gzip", packed(".gz", tarOf(a)) + "x", tarOf(a), Different, "after its end"},
		{"after xz", packed(".xz", tarOf(a)) + "x", tarOf(a), Different, "malformed"},
		{"skippable frame", packed(".zst", tarOf(a)) + "\x50\x2a\x4d\x18\x01\x00\x00\x00x", tarOf(a), Different, "after its end"},
		{"padding", strings.Replace(tarOf(a, b), "one\n\x00", "one\nx", 1), tarOf(a, b), Different, "padding"},
		{"after zip", both + "x", both, Different, "after its end"},
		{"before zip", "#!/bin/sh\n" + both, both, Different, "comes before"},
		{"unlisted", unlisted, zipOf(a), Different, "published: "},
		{"local name", strings.Replace(both, "p/a", "p/c", 1), both, Different, "local header"},
		{"extra field", zipOf(m{name: "a", extra: "up\x01\x00x"}), zipOf(m{name: "a"}), Different, "extra field"},
		{"cut short", both[:50], both, Different, "malformed"},
		{"large text", big + "b\n", big + "a\n", Different, "@@ -200001,1 +200001,1 @@ -a +b"},
		{"binary", big + "\x00built 10:11:12\x00", big + "\x00built 10:11:13\x00", Different, "offset 1000014"},
		{"date", "at 2026-01-02T03:04:05Z\n", "at 2026-02-02T03:04:09Z\n", Different, "] " + buildTime},
		{"ctime", "Mon Jan  5 03:04:05 UTC 2026", "Tue Feb 10 03:04:05 UTC 2026", Different, buildTime},
		{"milliseconds", "\x00t=1767323045123;", "\x00t=1767323099000;", Different, buildTime},
		{"time and more", "1767323045\nx\n", "1767323046\ny\n", Different, "at least in part"},
		{"path", `"/home/a/x.c"`, `"/build/x.c"`, Different, buildPath},
		{"line endings", "a\r\n", "a\n", Different, lineEndings},
		{"generator", "Generator: flit 3.9\n", "Generator: flit 3.10\n", Different, toolVersion},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := compared(t.TempDir(), c.published, c.rebuilt)
			if err != nil || got.Verdict != c.verdict || !strings.Contains(fmt.Sprint(got), c.says) {
				t.Errorf("got %v, %v; want %s with %q", got, err, c.verdict, c.says)
			}
		})
	}
}

func TestBounds(t *testing.T) {
	var many []member
	for i := range 130 {
		many = append(many, member{name: fmt.Sprint(i)})
	}
	dir := t.TempDir()
	published := write(dir, "a", tarOf(many...))
	rebuilt := write(dir, "b", tarOf(many[0]))
	limits := policy.DefaultLimits
	if got, _ := Files(published, rebuilt, limits); len(got.Differences) != 100 || got.Omitted != 29 {
		t.Errorf("%d differences, %d omitted", len(got.Differences), got.Omitted)
	}
	limits.Entries = 10
	if _, err := Files(published, rebuilt, limits); !problem.Refused(err) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestReadMember(t *testing.T) {
	archive := write(t.TempDir(), "a", zipOf(member{name: "p/WHEEL", body: "x"}, member{name: "big", body: strings.Repeat("x", maxMember+1)}))
	for pattern, want := range map[string]string{"*/WHEEL": "x", "WHEEL": "", "big": "", "[": ""} {
		if got := ReadMember(archive, pattern, policy.DefaultLimits); string(got) != want {
			t.Errorf("%s: got %.20q, want %q", pattern, got, want)
		}
	}
}
