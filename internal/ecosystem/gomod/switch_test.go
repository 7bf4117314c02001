package gomod

import "testing"

func TestToolchainIsTheOneThatGoWouldDownload(t *testing.T) {
	for _, c := range []struct{ local, setting, file, want string }{
		{"go1.22.3", "auto", "go 1.22.3\n", ""},
		{"go1.22.3", "auto", "go 1.21\ntoolchain go1.22.1\n", ""},
		{"go1.22.3", "auto", "go 1.23\n", "go1.23.0"},
		{"go1.22.3", "auto", "go 1.23rc1\n", "go1.23rc1"},
		{"go1.22.3", "auto", "// go 1.30\r\ngo 1.21\r\ntoolchain\tgo1.23.4 // why\r\n", "go1.23.4"},
		{"go1.22.3", "local+auto", "go 1.24.1\ntoolchain go1.23.4\n", "go1.24.1"},
		{"go1.22.3", "auto", "go 1.24.1\ntoolchain default\n", ""},
		{"go1.22.3", "local", "go 1.24.1\n", ""},
		{"go1.22.3", "path", "go 1.24.1\n", ""},
		{"go1.22.3", "go1.21.5", "go 1.24.1\n", "go1.21.5"},
		{"go1.22.3", "go1.21.5+auto", "go 1.22.3\n", ""},
		{"go1.22.3", "go1.23.5+auto", "go 1.22.3\n", "go1.23.5"},
		{"go1.22.3", "auto", "toolchain /bin/sh\n", "/bin/sh"},
		{"", "auto", "go 1.22\n", "go1.22.0"},
		{"", "auto", "go 1.19\n", ""},
	} {
		if got := switchTo(c.local, c.setting, []byte(c.file)); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
