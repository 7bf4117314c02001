//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A contender is one way to do a row's work.
type contender struct {
	name    string
	dir     string
	setUp   string // a shell command that runs once
	prepare string // one that runs before each round, and is not timed
	cleanUp string // one that runs after each round
	command []string
	env     []string
	// start, if there is one, starts a server that the command needs.
	start func() error
	// reportsTime means that the command prints its own duration in milliseconds, without its sandbox's start.
	reportsTime bool
}

// A row compares contenders. The first is the one that the others are divided by.
type row struct {
	name       string
	rounds     int
	contenders []contender
}

// A result is a contender's median cost in seconds, and its peak memory.
type result struct {
	name   string
	cost   float64
	peakKB int64
}

// measure lets the contenders take turns, so that a noisy moment hits them all. The first round only warms up.
func (r row) measure() (results []result, err error) {
	contenders := slices.DeleteFunc(slices.Clone(r.contenders), func(c contender) bool {
		_, err := exec.LookPath(c.command[0])
		if err != nil {
			fmt.Printf("| %s | %s | not installed | | | |\n", r.name, c.name)
		}
		return err != nil
	})
	for _, c := range contenders {
		if c.start != nil {
			if err := c.start(); err != nil {
				return nil, err
			}
		}
		if err := shell(".", c.setUp, c.env...); err != nil {
			return nil, err
		}
	}
	times := make([][]time.Duration, len(contenders))
	peaks := make([]int64, len(contenders))
	// In a fixed order, the same contender would always find the caches as the heaviest one left them.
	order := rand.New(rand.NewPCG(1, 1))
	for round := range r.rounds + 1 {
		for _, i := range order.Perm(len(contenders)) {
			c := contenders[i]
			took, peak, err := c.once()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if round > 0 {
				times[i] = append(times[i], took)
				peaks[i] = max(peaks[i], peak)
			}
		}
	}
	for i, c := range contenders {
		slices.Sort(times[i])
		median := times[i][r.rounds/2]
		fmt.Printf("| %s | %s | %s | %s | %.2fx | %d MB |\n", r.name, c.name, show(median), show(times[i][0]),
			float64(median)/float64(times[0][r.rounds/2]), peaks[i]/1000)
		results = append(results, result{name: c.name, cost: median.Seconds(), peakKB: peaks[i]})
	}
	return results, nil
}

func show(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func (c contender) once() (took time.Duration, peakKB int64, err error) {
	if c.prepare != "" {
		// The sync keeps one contender's writes from slowing the next.
		if err := shell(c.dir, c.prepare+"; sync", c.env...); err != nil {
			return 0, 0, err
		}
	}
	cmd := exec.Command(c.command[0], c.command[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Dir = c.dir
	cmd.Env = append(os.Environ(), c.env...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	started := time.Now()
	if err := cmd.Run(); err != nil {
		return 0, 0, fmt.Errorf("%w\n%s%s", err, &stdout, &stderr)
	}
	took = time.Since(started)
	if c.cleanUp != "" {
		if err := shell(c.dir, c.cleanUp, c.env...); err != nil {
			return 0, 0, err
		}
	}
	if c.reportsTime {
		took, err = time.ParseDuration(strings.TrimSpace(stdout.String()) + "ms")
	}
	return took, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss, err
}

func shell(dir, script string, env ...string) error {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return nil
}
