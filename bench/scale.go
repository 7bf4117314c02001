//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// scaleRows compare a generated project of the workload's size with one ten times as large.
func scaleRows(dir string) []row {
	dir = filepath.Join(dir, "scale")
	// The server ends with its input. The rows keep the command, and so that pipe, from being collected.
	server := exec.Command("go", "run", "./bench/team", "scale", dir)
	server.Stderr = os.Stderr
	serve := func() error {
		if server.Process != nil {
			return nil
		}
		_, inErr := server.StdinPipe()
		ready, outErr := server.StdoutPipe()
		if err := errors.Join(inErr, outErr, server.Start()); err != nil {
			return err
		}
		_, err := io.ReadFull(ready, make([]byte, 1))
		return err
	}
	cold := row{name: "scale-cold", rounds: 3}
	work := row{name: "scale-cpu", rounds: 3}
	warm := row{name: "scale-start", rounds: 101}
	for _, count := range []int{700, 7000} {
		home := filepath.Join(dir, fmt.Sprint(count))
		c := contender{
			name: fmt.Sprint(count, " packages"), dir: home + "/project", start: serve, command: strings.Fields("provgate run --approve -- true"),
			env: []string{
				"PROVGATE_HOME=" + home + "/state", "npm_config_userconfig=" + home + "/npmrc", "npm_config_registry=", "NPM_CONFIG_REGISTRY=",
			},
		}
		warm.contenders = append(warm.contenders, c)
		c.prepare = discard("../state")
		cold.contenders = append(cold.contenders, c)
		c.processorTime = true
		work.contenders = append(work.contenders, c)
	}
	return []row{cold, work, warm}
}
