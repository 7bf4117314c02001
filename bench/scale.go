//go:build linux

package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// scaleRows compare a generated project of the workload's size with far larger ones.
func scaleRows(dir string) []row {
	scale := newGenerated(dir, "scale")
	sizes := []contender{
		scale.contender("the usual 700 packages", "usual"),
		scale.contender("7,000 packages, 10,000 manifests, 250,000 revocations", "large"),
	}
	cold := row{name: "scale-cold", rounds: 3}
	for _, c := range sizes {
		// The team is put back as it was before the project was approved, with nothing of it in the store.
		c.prepare = discard("../admin") + "; " + discard("../published") + "; cp -a ../before/. .."
		cold.contenders = append(cold.contenders, c)
	}
	workspaces := newGenerated(dir, "workspaces")
	npm := []contender{workspaces.contender("no workspace", "npm-0"), workspaces.contender("300 workspaces", "npm-300")}
	pnpm := []contender{workspaces.contender("no workspace", "pnpm-0"), workspaces.contender("300 workspaces", "pnpm-300")}
	for i, c := range pnpm {
		pnpm[i].setUp = "cd '" + c.dir + "'; pnpm install --lockfile-only --config.cache-dir=../cache"
	}
	return []row{
		cold,
		{name: "scale-start", rounds: 101, contenders: sizes},
		{name: "workspaces", rounds: 101, contenders: npm},
		{name: "workspaces-pnpm", rounds: 101, contenders: pnpm},
	}
}

// generated are the projects that one job of ./bench/team writes, and whose packages it serves.
type generated struct {
	dir   string
	start func() error
}

func newGenerated(dir, job string) generated {
	dir = filepath.Join(dir, job)
	server := exec.Command("go", "run", "./bench/team", job, dir)
	server.Stderr = os.Stderr
	// The server ends with its input. The rows keep the command, and so that pipe, from being collected.
	var once sync.Once
	var err error
	return generated{dir, func() error {
		once.Do(func() { err = startAndAwait(server) })
		return err
	}}
}

// startAndAwait returns once the command has printed something.
func startAndAwait(server *exec.Cmd) error {
	_, inErr := server.StdinPipe()
	ready, outErr := server.StdoutPipe()
	if err := errors.Join(inErr, outErr, server.Start()); err != nil {
		return err
	}
	_, err := io.ReadFull(ready, make([]byte, 1))
	return err
}

// contender runs one of the projects. Its first round approves that.
func (g generated) contender(name, folder string) contender {
	home := filepath.Join(g.dir, folder)
	return contender{
		name: name, dir: home + "/project", start: g.start, command: strings.Fields("provgate run --approve -- true"),
		env: []string{
			"PROVGATE_HOME=" + home + "/admin", "npm_config_userconfig=" + home + "/project/.npmrc", "npm_config_registry=", "NPM_CONFIG_REGISTRY=",
		},
	}
}
