//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/testlocks"
)

// measureGrowth prints what provgate status costs on each format of lockfile: at one size, at ten times that, and past
// the limit on packages. The times are the processor's.
func measureGrowth(dir string) error {
	const few, pastLimit = 3000, 100_001
	for _, format := range testlocks.Formats {
		var first time.Duration
		for _, packages := range []int{few, 10 * few, pastLimit} {
			project := filepath.Join(dir, "growth")
			if err := format.Write(project, packages); err != nil {
				return err
			}
			what := strconv.Itoa(packages) + " packages"
			wanted := lockfileStatus{State: "unapproved", Packages: packages}
			if packages == pastLimit {
				what += ", refused"
				wanted = lockfileStatus{State: "refused"}
			}
			took, peakKB, err := timeStatus(project, wanted)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", format.Name, what, err)
			}
			if packages == few {
				first = took
			}
			fmt.Printf("| growth | %s, %s | %s | | %.2fx | %d MB |\n", format.Name, what, show(took), float64(took)/float64(first), peakKB/1000)
			if err := os.RemoveAll(project); err != nil {
				return err
			}
		}
	}
	return nil
}

type lockfileStatus struct {
	State    string `json:"state"`
	Packages int    `json:"packages"`
}

// timeStatus goes through GNU time, because a child's peak memory starts at that of whoever forked it.
func timeStatus(project string, wanted lockfileStatus) (took time.Duration, peakKB int64, err error) {
	usage := project + ".usage"
	cmd := exec.Command("time", "--quiet", "--format=%M", "--output="+usage, "provgate", "status", "--json")
	var stderr bytes.Buffer
	cmd.Dir = project
	cmd.Env = append(os.Environ(), "PROVGATE_HOME="+project+".state")
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	if cmd.ProcessState == nil {
		return 0, 0, err
	}
	var report struct {
		Lockfiles []lockfileStatus `json:"lockfiles"`
	}
	_ = json.Unmarshal(printed, &report) // what is no report lists nothing
	isWanted := len(report.Lockfiles) == 1 && report.Lockfiles[0] == wanted
	if wanted.State == "refused" {
		isWanted = bytes.Contains(printed, []byte("packages, which is the limit"))
	}
	if !isWanted {
		return 0, 0, fmt.Errorf("status answered: %.500s%.500s", printed, &stderr)
	}
	peak, err := os.ReadFile(usage)
	if err != nil {
		return 0, 0, err
	}
	peakKB, err = strconv.ParseInt(strings.TrimSpace(string(peak)), 10, 64)
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peakKB, err
}
