//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// Compiling provgate again would take minutes, so the stand-in for Go's image hands over the binary that the tests use.
const standInGo = `#!/bin/sh -e
test -f go.sum
[ "$1" = build ] || exit 0
test -f cmd/provgate/main.go && test ! -e .git || exit 1
while [ "$1" != -o ]; do shift; done
install -D /built/provgate "$2"
`

func TestContainerFollowsATeamAndAnswers(t *testing.T) {
	testenv.Need(t, "podman", "runc")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, for podman")
	}
	s := newShipyard(t)
	location, url := overHTTP(s.world)
	s.pg("trust", "init", location).ok()
	s.demand(s.keyLine("ci"))
	app := s.signed("acme/app:1", uniqueImage())

	dir := s.root + "/podman"
	engine := []string{"--root", dir + "/root", "--runroot", dir + "/run", "--tmpdir", dir + "/tmp", "--storage-driver", "vfs",
		"--runtime", "runc", "--cgroup-manager", "cgroupfs", "--events-backend", "none"}
	podman := func(args ...string) result {
		s.Helper()
		cmd := s.command("podman", slices.Concat(engine, args)...)
		cmd.SysProcAttr = nil // as root
		output, err := cmd.CombinedOutput()
		answer := result{w: s.world, args: cmd.Args, stdout: string(output)}
		if err != nil {
			answer.fail("%v", err)
		}
		return answer
	}
	s.write(s.home+"/auth.json", "{}")
	s.write(dir+"/go/tools/go", standInGo)
	s.write(dir+"/go/etc/ssl/certs/ca-certificates.crt", "the certificates\n")
	s.host("sh", "-ec", `cd "$0"; chmod +x tools/go; ln -s usr/bin usr/lib usr/lib64 .; tar cf ../go.tar .`, dir+"/go").ok()
	podman("import", "--change", "ENV=PATH=/tools:/usr/bin", dir+"/go.tar", "localhost/go")
	source, err := filepath.Abs("..")
	s.check(err)
	podman("build", "--isolation", "chroot", "--pull-never", "--layers=false", "--volume", "/usr:/usr:ro", "--volume", binDir+":/built:ro",
		"--build-arg", "GO_IMAGE=localhost/go", "--file", source+"/deploy/Containerfile", "--tag", "provgate", source)

	// It is confined as deploy/kubernetes.yaml has it. podman's own limits may be above what this machine allows.
	run := strings.Fields("run --network host --read-only --cap-drop all --security-opt no-new-privileges --volume state:/state " +
		"--ulimit nofile=1024:1024 --ulimit nproc=4096:4096 --pull never")
	podman(append(run, "--rm", "provgate", "trust", "follow", url, "--root", s.firstRoot())...)
	address := "127.0.0.1:" + freePort(s.world)
	podman(append(run, "--detach", "--name", "mirror", "provgate", "serve", "--all", "--listen", address)...)
	t.Cleanup(func() { podman("rm", "--force", "--time", "0", "mirror") })
	m := &servedMirror{w: s.world, url: "http://" + address}
	m.comesTo(200, "/readyz")
	m.review("/admission", "", app.pinned).prints(admits)
	podman("stop", "mirror")
	podman("inspect", "--format", "{{.Config.User}} exit {{.State.ExitCode}}", "mirror").prints("65532:65532 exit 0")
}
