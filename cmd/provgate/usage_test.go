package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// typed runs a command line that needs no sandbox, in this process.
func typed(t *testing.T, line string) (status int, stdout, stderr string) {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = strings.Fields("provgate --offline " + line)
	stdout, stderr = captured(t, func() { status = execute() })
	return status, stdout, stderr
}

func captured(t *testing.T, do func()) (stdout, stderr string) {
	defer func(out, err *os.File) {
		os.Stdout = out
		os.Stderr = err
	}(os.Stdout, os.Stderr)
	dir := t.TempDir()
	os.Stdout, _ = os.Create(dir + "/out")
	os.Stderr, _ = os.Create(dir + "/err")
	defer os.Stdout.Close()
	defer os.Stderr.Close()
	do()
	out, _ := os.ReadFile(dir + "/out")
	err, _ := os.ReadFile(dir + "/err")
	return string(out), string(err)
}

// newUser starts in an empty folder, and returns a state folder that is empty too.
func newUser(t *testing.T) (state string) {
	state = t.TempDir()
	t.Setenv("PROVGATE_HOME", state)
	t.Setenv("PATH", os.Getenv("PATH")) // a session changes it
	t.Chdir(t.TempDir())
	return state
}

func TestSlipsAreExplained(t *testing.T) {
	newUser(t)
	for line, want := range map[string]string{
		"rnu --approve -- npm test":     "did you mean: provgate run\n",
		"npm test":                      "provgate run -- npm ...",
		"store gcc":                     "did you mean: provgate store gc\n",
		"status vite":                   `unexpected argument "vite"`,
		"why":                           "usage: provgate why PACKAGE",
		"help fly":                      `no command "fly"`,
		"completion bsh":                "did you mean: provgate completion bash\n",
		"completion":                    "needs a subcommand",
		"trust follow --root sha256:ab": "LOCATION",
		"trust follow --stop elsewhere": "--stop stands alone",
		"trust key --encrypt":           "need a NAME",
		"revoke --list --undo":          "--list alone",
	} {
		if status, stdout, stderr := typed(t, line); status != statusUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: status %d, want %q in\n%s%s", line, status, want, stdout, stderr)
		}
	}
}

func TestListingRevocationsMakesNoKeys(t *testing.T) {
	state := newUser(t)
	status, _, stderr := typed(t, "revoke --list")
	if _, err := os.Stat(filepath.Join(state, "trust")); status != 0 || err == nil {
		t.Fatal(status, stderr)
	}
}

func TestFilesAreFoundFromTheDirectoryFlag(t *testing.T) {
	newUser(t)
	dir := t.TempDir()
	_, public, _ := typed(t, "-C "+dir+" trust key ./root")
	os.WriteFile(dir+"/root.pub", []byte(public), 0o644)
	if status, _, stderr := typed(t, "-C "+dir+" trust init www --root-key root.pub --key root.key"); status != 0 {
		t.Error(stderr)
	}
	// None of these files exists, so that serve names the one that it tried, and ends.
	for flags, file := range map[string]string{"--token-file tokens": "tokens", "--tls-cert cert.pem --tls-key key.pem": "cert.pem"} {
		if _, _, stderr := typed(t, "-C "+dir+" serve --all --listen 127.0.0.1:0 "+flags); !strings.Contains(stderr, filepath.Join(dir, file)) {
			t.Errorf("%s: %s", flags, stderr)
		}
	}
}
