//go:build linux

package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// projects has the commands that make and approve one for each ecosystem without a workload, in its own folder. REPO is this repository.
var projects = []struct{ name, script string }{
	{"Go", `own=$(go list -C "$REPO" -deps -test -f '{{if and .Module .Module.Main}}{{.Dir}}{{end}}' ./manifest)
		git -C "$REPO" archive HEAD go.mod go.sum $own | tar x`},
	{"Cargo", `cargo init --name app --vcs none && provgate approve --yes -- cargo add serde_json regex clap`},
	{"Maven", `echo '<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>
		<artifactId>app</artifactId><version>1</version></project>' > pom.xml
		provgate allow 'young:pkg:maven/*' && provgate approve --yes -- mvn -B test`},
}

const gVisor = "runsc --rootless --network=none --ignore-cgroups do "

const bubblewrap = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc true"

const pinRunsc = `
digest=$(sha256sum < "$(command -v runsc)" | cut -c -64)
{ provgate policy show; echo "runtime \"runsc\" { digest = \"sha256:$digest\" }"; } > "$BENCH/runsc.hcl"
provgate policy apply "$BENCH/runsc.hcl"
`

// runscRow compares gVisor alone with gVisor inside a verified, mounted sandbox.
func runscRow(dir string) row {
	contenders := []contender{{name: "gVisor", command: strings.Fields(gVisor + "true")}}
	if _, err := exec.LookPath("runsc"); err == nil {
		contenders[0].setUp = prepareProjects
		contenders = append(contenders, contender{
			name: "provgate, runsc", dir: filepath.Join(dir, "provgate"), setUp: pinRunsc,
			command: strings.Fields("provgate run --runtime runsc -- true"),
		})
	}
	return row{"runsc-start", 21, contenders}
}

func ecosystemRows(dir string) []row {
	words := strings.Fields
	starts := []contender{{name: "bubblewrap", command: words(bubblewrap)}}
	for _, lock := range slices.Concat(webLocks, []lock{uvLock}) {
		starts = append(starts, lock.provgate(dir, "start", "provgate, "+lock.tool, "run -- true"))
	}
	starts = append(starts, contender{name: "provgate version, which only loads", command: words("provgate version")})
	others := slices.Clone(starts[:1])
	in := map[string]contender{}
	for _, p := range projects {
		c := contender{name: "provgate, " + p.name, dir: filepath.Join(dir, "in-"+p.name), command: words("provgate run -- true")}
		c.setUp = "REPO=$PWD; if mkdir " + c.dir + "; then cd " + c.dir + "; " + p.script + "; provgate run --approve -- true; fi"
		others = append(others, c)
		in[p.name] = c
	}
	return []row{
		{"start", 101, starts},
		{"start-others", 101, others},
		runscRow(dir),
		// make sets CGO_ENABLED, which a sandbox does not inherit: the two would build different packages.
		secondTest("go-test", 21, in["Go"], in["Go"], "env -u CGO_ENABLED go test -count=1 ./manifest"),
	}
}
