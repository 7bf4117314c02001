package gomod

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyPlainSettingsShapeTheSharedLibrary(t *testing.T) {
	for _, c := range []struct{ args, env, want string }{
		{"go test ./...", "HOME=/home/me", ""},
		{"go test --race", "GOOS=linux;CGO_ENABLED=1;GOFLAGS=-mod=mod -trimpath", "-race -trimpath CGO_ENABLED=1 GOOS=linux"},
		{"go build -trimpath=false", "GOFLAGS=-trimpath", ""},
		{"go build -toolexec=./mine -overlay=o.json", "GOFLAGS=-gcflags=all=-B;CC=./mine;GOROOT=/project;GOOS=../x;GOARCH=a b", ""},
	} {
		settings, usesCache := Ecosystem{}.BuildSettings(strings.Fields(c.args), strings.Split(c.env, ";"))
		if got := strings.Join(settings, " "); got != c.want || !usesCache {
			t.Errorf("%s with %s: got %q, %t, want %q", c.args, c.env, got, usesCache, c.want)
		}
	}
}

func TestPrecompilingTakesNoOtherSetting(t *testing.T) {
	plain := Ecosystem{}.Precompile("/go/bin/go", []string{"-race", "GOOS=linux"}, nil).Args
	if !slices.Contains(plain, "GOFLAGS=-race") || !slices.Contains(plain, "GOOS=linux") {
		t.Errorf("the settings are not in %q", plain)
	}
	mixed := Ecosystem{}.Precompile("/go/bin/go", []string{"-race", "-toolexec=mine", "CC=mine", "GOOS=linux", "/bin/mine"}, nil).Args
	if !slices.Equal(mixed, plain) {
		t.Errorf("got %q, want %q", mixed, plain)
	}
}

func TestOnlyTheStandardLibrarysCompilesAreNoted(t *testing.T) {
	for args, want := range map[string]string{
		"/go/pkg/tool/linux_amd64/compile -o x.a -p net/http -std -complete": "net/http",
		"compile -o x.a -p app.test/lib -complete":                           "",
		"asm -p runtime -std":            "",
		"compile -std -p":                "",
		"compile -std -p -toolexec=mine": "",
	} {
		if got := (Ecosystem{}).Compiles(strings.Fields(args)); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}
