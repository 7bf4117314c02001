//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testsigstore"
)

// Every other test runs what make install builds. What go install builds differs only in where Sigstore's libraries are.
func TestEitherBuildChecksSignaturesWithNoOtherFile(t *testing.T) {
	n := newWorld(t).notary().trust("")
	n.writeAttestedTool()

	// It lies beside both builds, first on PATH, and in the current folder.
	bin := n.root + "/bin"
	for _, planted := range []string{bin + "/provgate-sigstore", n.path("provgate-sigstore")} {
		n.write(planted, "#!/bin/sh\n: > "+n.path("started")+"\n")
		n.check(os.Chmod(planted, 0o755))
	}
	n.env = append(n.env, "PATH="+bin+":"+os.Getenv("PATH"))
	n.host("cp", binDir+"/provgate", bin+"/made").ok()
	// Without a stamp, it knows as little of its source as under go run.
	plain := exec.Command("go", "build", "-buildvcs=false", "-o", bin+"/plain", "../cmd/provgate")
	plain.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := plain.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	for _, program := range []string{bin + "/made", bin + "/plain"} {
		verify := []string{"verify", "--offline", "--issuer", testsigstore.Issuer, "--repository", acme, "--bundle", "tool.sigstore.json"}
		n.host(program, append(verify, "tool")...).ok().prints("verified tool", acme)
		n.host(program, append(verify, "other")...).refused("do not match")
		n.host(program, "version").ok().prints("provgate v")
	}
	n.absent("started")
	if head, err := exec.Command("git", "--git-dir", "../.git", "rev-parse", "--short=12", "HEAD").Output(); err == nil {
		n.host(bin+"/made", "version").prints("+" + strings.TrimSpace(string(head)))
	}
}

// The second program then starts beside a traced sandbox, and is still there when the sandbox ends.
func TestAttestationIsCheckedWhileASandboxRuns(t *testing.T) {
	n := addingWorld(t).notary().trust("")
	n.release("attested", "1.0.0", acme)
	s := n.screen()
	s.enterShell("")
	s.press("npm install attested; echo status=$?\r", "1 attested", question)
	s.press("y\r", "status=0", "box> ")
	s.press("exit 7\r", "host> ")
	s.press("echo ended=$?\r", "ended=7")
}
