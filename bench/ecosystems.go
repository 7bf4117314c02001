//go:build linux

package main

import (
	"os/exec"
	"path/filepath"
	"strings"
)

// projects has the commands that make and approve one for each other ecosystem, in its own folder. REPO is this repository.
var projects = []struct{ name, script string }{
	{"pnpm", `cp "$REPO"/bench/web-app/* . && pnpm import && rm package-lock.json`},
	{"Python", `cp -r "$REPO"/examples/python/. . && uv lock --exclude-newer '7 days'`},
	{"Go", `git -C "$REPO" archive HEAD go.mod go.sum manifest internal/metablock | tar x`},
	{"Cargo", `cargo init --name app --vcs none && provgate approve --yes -- cargo add serde_json regex clap`},
	{"Maven", `echo '<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>
		<artifactId>app</artifactId><version>1</version></project>' > pom.xml
		provgate allow 'young:pkg:maven/*' && provgate approve --yes -- mvn -B test`},
}

// secondTest times a test command from inside, natively and in a sandbox. The round that warms up fills its caches.
func secondTest(name string, rounds int, native, sandboxed contender, test string) row {
	timed := []string{"sh", "-ec", "start=$(date +%s%N); " + test + " >&2; echo $((($(date +%s%N) - start) / 1000000))"}
	native.name = "native"
	native.command = timed
	native.reportsTime = true
	sandboxed.command = append(strings.Fields("provgate run --"), timed...)
	sandboxed.reportsTime = true
	return row{name, rounds, []contender{native, sandboxed}}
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
	starts := []contender{
		{name: "bubblewrap", command: words(bubblewrap)},
		{name: "provgate, npm", dir: filepath.Join(dir, "provgate"), setUp: prepareProjects, command: words("provgate run -- true")},
	}
	in := map[string]contender{}
	for _, p := range projects {
		c := contender{name: "provgate, " + p.name, dir: filepath.Join(dir, "in-"+p.name), command: words("provgate run -- true")}
		c.setUp = "REPO=$PWD; if mkdir " + c.dir + "; then cd " + c.dir + "; " + p.script + "; provgate run --approve -- true; fi"
		starts = append(starts, c)
		in[p.name] = c
	}
	uv := in["Python"]
	uv.name = "uv sync"
	uv.prepare = discard(".venv")
	uv.command = words("uv sync --frozen --cache-dir ../uv-cache")
	return []row{
		{"start", 101, starts},
		runscRow(dir),
		{"python", 21, []contender{in["Python"], uv}},
		// make sets CGO_ENABLED, which a sandbox does not inherit: the two would build different packages.
		secondTest("go-test", 61, in["Go"], in["Go"], "env -u CGO_ENABLED go test -count=1 ./manifest"),
	}
}
