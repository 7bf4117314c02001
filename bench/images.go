//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// prepareImages pushes one small image twice, has cosign sign it in each of its formats, and approves it. $1 is the registry.
const prepareImages = `
cd "$BENCH/images"
export COSIGN_PASSWORD= PROVGATE_HOME=$PWD/state
mkdir project
tar chf layer.tar /usr/bin/true $(ldd /usr/bin/true | grep -o '/[^ ]*')
cosign generate-key-pair
for format in bundle:true legacy:false; do
	image=$(crane append --oci-empty-base -f layer.tar -t "$1/${format%:*}:1")
	crane mutate --set-platform "linux/$(go env GOARCH)" --env PATH=/usr/bin -t "$1/${format%:*}:1" "$image"
	cosign sign --yes --key cosign.key --use-signing-config=false --tlog-upload=false --new-bundle-format=${format#*:} "$1/${format%:*}:1"
done
printf 'image "%s/*" {\n key = file("cosign.pub")\n}\n' "$1" > sandbox.hcl
provgate policy apply sandbox.hcl
provgate image approve --yes "$1/bundle:1"
`

// An imageRegistry is docker-registry on loopback. It starts when a row first needs it.
type imageRegistry struct {
	dir, address string
	server       *exec.Cmd
}

func newImageRegistry(dir string) (*imageRegistry, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &imageRegistry{dir: filepath.Join(dir, "images"), address: free.Addr().String()}, free.Close()
}

func (r *imageRegistry) start() error {
	if r.server != nil {
		return nil
	}
	settings := filepath.Join(r.dir, "registry.yml")
	text := fmt.Appendf(nil, "version: 0.1\nstorage: {inmemory: {}}\nhttp: {addr: %q}\n", r.address)
	server := exec.Command("docker-registry", "serve", settings)
	if err := errors.Join(os.Mkdir(r.dir, 0o755), os.WriteFile(settings, text, 0o644), server.Start()); err != nil {
		return err
	}
	r.server = server
	for range 200 {
		if conn, err := net.Dial("tcp", r.address); err == nil {
			conn.Close()
			return shell(".", "set -- "+r.address+prepareImages)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return errors.New("docker-registry did not start")
}

func (r *imageRegistry) stop() {
	if r.server != nil {
		_ = r.server.Process.Kill()
		_ = r.server.Wait()
	}
}

func (r *imageRegistry) rows() []row {
	with := func(name, command string) contender {
		return contender{
			name: name, dir: filepath.Join(r.dir, "project"), start: r.start,
			command: strings.Fields(command), env: []string{"PROVGATE_HOME=" + filepath.Join(r.dir, "state")},
		}
	}
	var verifiers []contender
	for _, format := range []string{"bundle", "legacy"} {
		image := r.address + "/" + format + ":1"
		verifiers = append(verifiers,
			with("cosign, "+format, "cosign verify --key ../cosign.pub --insecure-ignore-tlog "+image),
			with("provgate, "+format, "provgate image verify "+image))
	}
	return []row{
		{"image-verify", 101, verifiers},
		{"image-start", 101,
			[]contender{with("bubblewrap", bubblewrap), with("provgate", "provgate run --image "+r.address+"/bundle:1 -- true")}},
	}
}
