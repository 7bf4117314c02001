//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A target says how much a row's work may cost, as a multiple of what it costs the fastest other contender.
type target struct {
	work, row string
	// subject is how the names of the contenders begin that must meet it. The slowest of them counts.
	subject string
	most    float64
	// ofMemory compares peak memory, and not time.
	ofMemory bool
}

var targets = []target{
	{work: "Warm `run -- true`, verified and mounted", row: "start", subject: "provgate", most: 2.5},
	{work: "Fresh checkout, warm cache", row: "warm", subject: "provgate", most: 0.5},
	{work: "Empty cache, with approval and every check", row: "cold", subject: "provgate approving", most: 2},
	{work: "Empty cache, already approved", row: "cold", subject: "provgate approved", most: 1.2},
	{work: "A uv project, warm", row: "python-warm", subject: "provgate", most: 0.5},
	{work: "A uv project, cold and approved", row: "python-cold", subject: "provgate approved", most: 1.2},
	{work: "One package changed", row: "changed", subject: "provgate", most: 1},
	{work: "Reading 16,000 files", row: "read", subject: "provgate", most: 1.05},
	{work: "500 forks and execs", row: "exec", subject: "provgate", most: 1.3},
	{work: "The mirror, time for a 58 kB tarball", row: "mirror", subject: "provgate", most: 1 / 0.75},
	{work: "Ten times the size, warm start", row: "scale-start", subject: "7,000", most: 1.3},
	{work: "Ten times the size, cold", row: "scale-cold", subject: "7,000", most: 11},
	{work: "Ten times the size, peak memory", row: "scale-cold", subject: "7,000", most: 11, ofMemory: true},
	{work: "300 workspaces of npm's, warm start", row: "workspaces", subject: "300", most: 2},
	{work: "300 workspaces of pnpm's, warm start", row: "workspaces-pnpm", subject: "300", most: 2},
}

// printTargets leaves out those whose rows were not run.
func printTargets(results map[string][]result) {
	var lines []string
	for _, t := range targets {
		if line, measured := t.judge(results[t.row]); measured {
			lines = append(lines, line)
		}
	}
	if len(lines) > 0 {
		fmt.Println("\n| Work | Our slowest | Against | Ratio | At most | Met |\n|---|---|---|--:|--:|---|")
		fmt.Println(strings.Join(lines, "\n"))
	}
}

func (t target) judge(results []result) (line string, measured bool) {
	var subjects, others []result
	for _, r := range results {
		if t.ofMemory {
			r.cost = float64(r.peakKB)
		}
		if strings.HasPrefix(r.name, t.subject) {
			subjects = append(subjects, r)
		} else if !strings.HasPrefix(r.name, "provgate") {
			others = append(others, r)
		}
	}
	if len(subjects) == 0 || len(others) == 0 {
		return "", false
	}
	byCost := func(a, b result) int { return cmp.Compare(a.cost, b.cost) }
	slowest := slices.MaxFunc(subjects, byCost)
	fastest := slices.MinFunc(others, byCost)
	ratio := slowest.cost / fastest.cost
	met := "yes"
	if ratio > t.most {
		met = "**no**"
	}
	return fmt.Sprintf("| %s | %s | %s | %.2fx | %.3gx | %s |", t.work, slowest.name, fastest.name, ratio, t.most, met), true
}
