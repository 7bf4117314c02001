// Command demo runs a real project under provgate, and then shows an attempt at
// dependency confusion being refused. It keeps all its state in a temporary folder.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/testregistry"
)

const statusRefused = 77

type demo struct {
	binary, dir string
	env         []string
}

func main() {
	binary, err := filepath.Abs("bin/provgate")
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "provgate-demo-")
	if err != nil {
		log.Fatal(err)
	}
	d := &demo{binary, dir, append(os.Environ(), "PROVGATE_HOME="+filepath.Join(dir, "state"))}
	if err = d.realProject(); err == nil {
		err = d.confusion()
	}
	if err := errors.Join(err, durable.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func (d *demo) provgate(project string, want int, args ...string) error {
	fmt.Printf("\n$ provgate %s\n", strings.Join(args, " "))
	cmd := exec.Command(d.binary, args...)
	cmd.Dir = project
	cmd.Env = d.env
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	started := time.Now()
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return err
	}
	status := cmd.ProcessState.ExitCode()
	fmt.Printf("[exit %d in %s]\n", status, time.Since(started).Round(time.Millisecond))
	if status != want {
		return fmt.Errorf("the demo expected exit status %d", want)
	}
	return nil
}

func (d *demo) realProject() error {
	fmt.Println("== 1. A real project: examples/vite, with no node_modules")
	project := filepath.Join(d.dir, "vite")
	if err := errors.Join(os.Mkdir(project, 0o755), filetree.Copy(project, "examples/vite", nil)); err != nil {
		return err
	}
	if err := d.provgate(project, 0, "run", "--approve", "--", "npm", "test"); err != nil {
		return err
	}
	fmt.Println("\nFrom now on there is no install and no network:")
	return d.provgate(project, 0, "run", "--offline", "--", "ls", "node_modules/.bin")
}

func (d *demo) confusion() error {
	fmt.Println("\n== 2. Dependency confusion: somebody publishes a private name on the public registry")
	public := testregistry.New()
	private := testregistry.New()
	defer public.Close()
	defer private.Close()
	fmt.Printf("Both are stand-ins on loopback: public is %s, and @acme is at %s.\n", public.URL, private.URL)

	project := filepath.Join(d.dir, "billing")
	npmrc := filepath.Join(d.dir, "npmrc")
	d.env = append(d.env, "npm_config_userconfig="+npmrc)
	lock := func(p *testregistry.Package) error {
		packageJSON, lockfile := testregistry.Project([]*testregistry.Package{p}, nil)
		return errors.Join(
			os.MkdirAll(project, 0o755),
			os.WriteFile(npmrc, fmt.Appendf(nil, "registry=%s\n@acme:registry=%s\n", public.URL, private.URL), 0o600),
			os.WriteFile(filepath.Join(project, "package.json"), []byte(testregistry.Encode(packageJSON)), 0o644),
			os.WriteFile(filepath.Join(project, "package-lock.json"), []byte(testregistry.Encode(lockfile)), 0o644),
		)
	}
	command := []string{"run", "--approve", "--", "cat", "node_modules/@acme/billing/index.js"}
	if err := lock(private.Publish(testregistry.Package{Name: "@acme/billing"})); err != nil {
		return err
	}
	if err := d.provgate(project, 0, command...); err != nil {
		return err
	}

	fmt.Println("\nA pull request now points the lockfile at the impostor, with a matching digest:")
	if err := lock(public.Publish(testregistry.Package{Name: "@acme/billing", Version: "99.0.0"})); err != nil {
		return err
	}
	if err := d.provgate(project, statusRefused, command...); err != nil {
		return err
	}
	asked := public.Requests()
	fmt.Printf("\nRequests that the public registry received: %d\n", len(asked))
	if len(asked) > 0 {
		return fmt.Errorf("the public registry was asked for %q", asked)
	}
	return nil
}
