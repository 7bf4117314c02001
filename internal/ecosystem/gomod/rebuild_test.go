package gomod

import (
	"bytes"
	"encoding/binary"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/ecosystem"
)

const sampleCommit = "0123456789abcdef0123456789abcdef01234567"

// claiming returns a program that has no code, with settings as KEY=VALUE.
func claiming(settings ...string) *program {
	info := &debug.BuildInfo{GoVersion: "go1.24.3", Path: "git.test/acme/tool/cmd/tool", Main: debug.Module{Path: "git.test/acme/tool", Version: "v1.2.0"}}
	for _, setting := range append(settings, "vcs.revision="+sampleCommit) {
		key, value, _ := strings.Cut(setting, "=")
		info.Settings = append(info.Settings, debug.BuildSetting{Key: key, Value: value})
	}
	return newProgram(nil, info)
}

func sampleSource(releaser string) ecosystem.ExecutableSource {
	files := fstest.MapFS{"go.mod": {Data: []byte("module git.test/acme/tool\n")}}
	if releaser != "" {
		files[".goreleaser.yml"] = &fstest.MapFile{Data: []byte(releaser)}
	}
	return ecosystem.ExecutableSource{Files: files, Commit: sampleCommit, Time: time.Unix(1700000000, 0), Tags: []string{"v1.2.0"}}
}

func TestProgramCannotChooseWhatRuns(t *testing.T) {
	for _, setting := range []string{
		"-toolexec=sh", "-overlay=o.json", "-modfile=other.mod", "-pgo=/tmp/profile", "CC=sh", "GOFLAGS=-toolexec=sh", "-compiler=gccgo",
		"-buildmode=plugin", "-race=true", "-asmflags=-I/tmp", "-gcflags=-B", "-gcflags=all=-N -importcfg=x", "-gcflags=@file", "CGO_CFLAGS=-fplugin=x.so",
		"-tags=a -toolexec=sh", "GOOS=linux; id", "GOARCH=$(id)", "vcs=hg", "vcs.revision=--upload-pack=sh", "-tags=" + strings.Repeat("a", maxSetting+1),
		"-ldflags=-extld=sh", "-ldflags=-s --extld sh", "-ldflags=-linkmode external", `-ldflags=-extldflags "-static -wrapper sh"`, "-ldflags=-X @flags=x",
		"-ldflags=@flags", `-ldflags=-X 'a=b'-extld=sh`, `-ldflags=-X a="b -extld=sh"`, "-ldflags=-X", "-ldflags=-E main.other", "-ldflags=-X 'a=b",
		"-ldflags=-buildid=data", "-ldflags=-I /tmp/loader", "-ldflags=-r /tmp", "-ldflags=std=-s",
	} {
		p := claiming(setting)
		_, atOrigin := p.Origin()
		_, atRepeat := p.Repeat(sampleSource(""))
		for _, err := range []error{atOrigin, atRepeat} {
			if err == nil || !strings.Contains(err.Error(), "not repeated") {
				t.Errorf("%.80s: %v", setting, err)
			}
		}
	}
	for want, change := range map[string]func(*debug.BuildInfo){
		"only releases from go1.21": func(info *debug.BuildInfo) { info.GoVersion = "../../bin/sh" },
		"can be fetched":            func(info *debug.BuildInfo) { info.GoVersion = "go1.24.3-/../../other" },
		"is no package":             func(info *debug.BuildInfo) { info.Path = "git.test/acme/tool/../../other" },
		"of the module":             func(info *debug.BuildInfo) { info.Path = "git.test/evil/tool" },
		"was replaced":              func(info *debug.BuildInfo) { info.Main.Replace = &debug.Module{Path: "/tmp"} },
		"is no version":             func(info *debug.BuildInfo) { info.Main.Sum, info.Main.Version = "h1:x", "latest" },
	} {
		p := claiming()
		change(p.info)
		if _, err := p.Origin(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestOnlyTheSourceExplainsLinkedData(t *testing.T) {
	const usual = "builds: [{main: ./cmd/tool}]"
	for _, c := range []struct{ releaser, ldflags, version, want string }{
		{usual, "-s -w -X main.version=1.2.0 -X 'main.commit=" + sampleCommit + "' -X=main.date=2024-01-02T03:04:05Z", "v1.2.0", ""},
		{usual, "-X main.server=evil.test", "v1.2.0", "-X main.server=evil.test"},
		{usual, "-X main.key=1.2.0", "v1.2.0", "-X main.key=1.2.0"},
		{usual, "-X main.date=evil.test", "v1.2.0", "-X main.date=evil.test"},
		{usual, "-X main.version=9.0.0", "v9.0.0", "-X main.version=9.0.0"},
		{"", "-X main.version=1.2.0", "v1.2.0", "-X main.version=1.2.0"},
		{"builds: [{main: ./cmd/other}]", "-X main.version=1.2.0", "v1.2.0", "-X main.version=1.2.0"},
	} {
		p := claiming("-ldflags=" + c.ldflags)
		p.info.Main.Version = c.version
		p.content = []byte(c.ldflags)
		repetition, err := p.Repeat(sampleSource(c.releaser))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(repetition.Attempts[0].Unexplained, ", "); got != c.want {
			t.Errorf("%+v: %q is unexplained", c, got)
		}
	}
}

func TestOnlyTheSourceExplainsBuildTags(t *testing.T) {
	for _, c := range []struct{ releaser, tags, want string }{
		{"", "netgo,osusergo", ""},
		{"", "netgo,noauth", "-tags=netgo,noauth"},
		{"builds: [{main: ./cmd/tool, tags: [b, a]}]", "a,b,netgo", ""},
		{"builds: [{main: ./cmd/tool, flags: [-trimpath, -tags, 'a,b']}]", "a,b", ""},
		{"builds: [{main: ./cmd/tool, tags: [a, safe]}]", "a", "-tags=a"},
		{"builds: [{main: ./cmd/other, tags: [a]}]", "a", "-tags=a"},
	} {
		repetition, err := claiming("-trimpath=true", "-tags="+c.tags).Repeat(sampleSource(c.releaser))
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(repetition.Attempts[0].Unexplained, ", "); got != c.want {
			t.Errorf("%+v: %q is unexplained", c, got)
		}
	}
}

func TestTheSourceExplainsNoRecordedFolder(t *testing.T) {
	const names = "/tmp/theirs/src/runtime/proc.go\x00"
	p := claiming()
	p.content = []byte("\xf1\xff\xff\xff\x00\x00\x01\x04")
	for _, word := range []uint32{0, 0, 0, 40, 42, 42, 42 + uint32(len(names)), 0} {
		p.content = binary.LittleEndian.AppendUint32(p.content, word)
	}
	p.content = append(p.content, "f\x00"+names...)
	repetition, err := p.Repeat(sampleSource(""))
	if err != nil || !slices.Equal(repetition.Attempts[0].Unexplained, []string{"GOROOT=/tmp/theirs"}) {
		t.Errorf("%+v, %v", repetition.Attempts, err)
	}
}

func TestRepeatedKeysCostLittle(t *testing.T) {
	const keys = 500
	source := sampleSource("{" + strings.Repeat("a,", keys) + "}")
	if n := testing.AllocsPerRun(1, func() { claiming().releaserBuilds(source.Files, ".") }); n > 50*keys {
		t.Errorf("%v allocations for %d keys", n, keys)
	}
}

func TestUnrecordedFlagsComeFromTheSource(t *testing.T) {
	const releaser = "\ufeff# release\r\nbuilds:\r\n" +
		"- {main: cmd/tool, ldflags: '-extld=sh'}\r\n" +
		"- {main: cmd/tool, ldflags: '-X main.key={{ .Env.KEY }}'}\r\n" +
		"- {main: cmd/tool, ldflags: [-s, '-X main.v={{ .Tag }}-{{.ShortCommit}}']}\r\n"
	p := claiming("-trimpath=true")
	p.content = []byte(sampleCommit + " v1.2.0-01234567 ")
	want := []link{{flags: "-s -X main.v=v1.2.0-01234567"}, {flags: "-s -w -buildid="}}
	got := p.links(sampleSource(releaser), ".")
	if !slices.EqualFunc(got, want, func(a, b link) bool { return a.flags == b.flags }) {
		t.Errorf("%q", got)
	}
}

// ownProgram is this test's.
func ownProgram(t *testing.T) []byte {
	name, _ := os.Executable()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestNormalisationHidesOnlyTheBuildID(t *testing.T) {
	rebuilt := ownProgram(t)
	ids := readObject(rebuilt).buildIDs
	if len(ids) == 0 {
		t.Skip("this test was linked without a build ID")
	}
	for _, id := range ids {
		last := id.offset + id.size - 1
		for offset, hidden := range map[uint64]bool{id.offset - 1: false, id.offset: true, last: true, last + 1: false} {
			published := bytes.Clone(rebuilt)
			published[offset] ^= 1
			if content, _ := (&program{content: published}).Normalise(rebuilt); bytes.Equal(content, rebuilt) != hidden {
				t.Errorf("a change at %d, with an ID at %+v: hidden is not %v", offset, id, hidden)
			}
		}
	}
}

func TestDifferenceOfProgramsIsNamed(t *testing.T) {
	rebuilt := ownProgram(t)
	p := parseProgram(bytes.ReplaceAll(rebuilt, []byte("gomod.sampleSource"), []byte("gomod.plantedThing")))
	p.info.Deps = append(p.info.Deps, &debug.Module{Path: "evil.test/extra", Version: "v1.0.0"})
	p.settings["vcs.modified"] = "true"
	diff, causes := p.Explain(rebuilt)
	all := strings.Join(append(diff, causes...), "\n")
	for _, want := range []string{"+dep evil.test/extra v1.0.0", "gopclntab", "+function ", "gomod.plantedThing", "not committed"} {
		if !strings.Contains(all, want) {
			t.Errorf("no %q in %s", want, all)
		}
	}
}

func TestFlagsSplitAsTheyWereJoined(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(rapid.StringMatching(`[-a=" \t@]{0,6}`)).Draw(t, "words")
		var line string
		for _, word := range words {
			line += "'" + word + "'" + rapid.SampledFrom([]string{"", " ", "\n\t"}).Draw(t, "space")
		}
		if got, err := splitFlags(line); err != nil || !slices.Equal(got, words) {
			t.Fatalf("%q, %v", got, err)
		}
	})
}

func TestAnyTableOfNamesCanBeRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := append([]byte("\xf1\xff\xff\xff\x00\x00\x01\x04"), rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 0, 40, 60, 255}), 0, 120).Draw(t, "rest")...)
		functions, files := readNames(table)
		for _, name := range append(functions, files...) {
			if !bytes.Contains(table, []byte(name)) {
				t.Fatalf("%q is not in the table", name)
			}
		}
	})
}
