//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// serverRows are measured and printed by ./bench/team.
var serverRows = []string{"mirror", "mirror-memory", "admission"}

// measureServers returns the time for one request of each server that has a rate.
func measureServers(row, dir string) (results []result, err error) {
	cmd := exec.Command("go", "run", "./bench/team", row, dir)
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	fmt.Print(string(printed))
	for _, cells := range regexp.MustCompile(`\| ([^|]+) \| (\d+) requests/s \| \d+ requests/s`).FindAllStringSubmatch(string(printed), -1) {
		rate, _ := strconv.ParseFloat(cells[2], 64) // it is all digits
		results = append(results, result{name: cells[1], cost: 1 / rate})
	}
	return results, err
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
