//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// serverRows are measured and printed by ./bench/team.
var serverRows = []string{"mirror", "mirror-memory", "admission"}

func measureServers(row, dir string) error {
	cmd := exec.Command("go", "run", "./bench/team", row, dir)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// member holds no key, and follows a team that has published that many manifests.
func member(dir, name string, manifests int) contender {
	dir = filepath.Join(dir, fmt.Sprint("team-", manifests))
	return contender{
		name:    name,
		dir:     filepath.Join(dir, "project"),
		setUp:   fmt.Sprintf("go run ./bench/team publish %s %d", dir, manifests),
		command: strings.Fields("provgate run -- true"),
		env:     []string{"PROVGATE_HOME=" + filepath.Join(dir, "member")},
	}
}

// coveredRow compares a lockfile that has an approval of its own with one that two others cover.
func coveredRow(dir string) row {
	dir = filepath.Join(dir, "covered")
	own := contender{
		name:    "own approval",
		dir:     filepath.Join(dir, "own"),
		setUp:   fmt.Sprintf("go run ./bench/team cover %s 10000", dir),
		command: strings.Fields("provgate run -- true"),
		env:     []string{"PROVGATE_HOME=" + filepath.Join(dir, "member")},
	}
	covered := own
	covered.name = "covered"
	covered.dir = filepath.Join(dir, "merged")
	covered.setUp = ""
	return row{"covered-start", 101, []contender{own, covered}}
}
