package published

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

func (r *programRebuild) name() string { return filepath.Base(r.file) }

// compareWith reports the best of the attempts, and of equal ones the first. An archive's other files are held against the source.
func (r *programRebuild) compareWith(built *build.Attempted, attempts []ecosystem.Attempt, source fs.FS) error {
	program := r.report.Program
	worth := map[string]int{compare.Different: 1, compare.Equivalent: 2, compare.Identical: 3}
	for number, attempt := range attempts {
		output, err := built.Counterpart(strconv.Itoa(number))
		if err != nil {
			return err
		}
		rebuilt, err := os.ReadFile(output)
		if err != nil {
			return err
		}
		if result := r.judge(rebuilt); worth[result.Verdict] > worth[program.Verdict] {
			r.report.Result = result
			program.Verdict = result.Verdict
			program.Settings = attempt.Settings
			program.Unexplained = attempt.Unexplained
		}
	}
	if program.Member == "" {
		return nil
	}
	same, others, err := compare.Beside(r.file, program.Member, source, r.session.Policy.Limits)
	if err != nil {
		return err
	}
	program.Beside = same
	r.report.Differences = append(r.report.Differences, others.Differences...)
	r.report.Omitted = others.Omitted
	if program.Verdict != compare.Different {
		r.report.Verdict = others.Verdict
		r.report.Metadata = others.Metadata
	}
	return nil
}

func (r *programRebuild) judge(rebuilt []byte) compare.Result {
	result := compare.Result{Verdict: compare.Identical}
	if bytes.Equal(r.content, rebuilt) {
		return result
	}
	if content, normalisation := r.executable.Normalise(rebuilt); bytes.Equal(content, rebuilt) {
		result.Verdict = compare.Equivalent
		result.Normalised = []string{normalisation}
		return result
	}
	diff, causes := r.executable.Explain(rebuilt)
	if len(rebuilt) != len(r.content) {
		diff = append(diff, "-"+text.Count(len(rebuilt), "byte"), "+"+text.Count(len(r.content), "byte"))
	}
	if len(diff) == 0 {
		diff = []string{"bytes that lie in no section"}
	}
	return r.different(diff, strings.Join(causes, "; and "))
}

func (r *programRebuild) different(diff []string, cause string) compare.Result {
	printable := func(s string) string { return text.Line(text.Cut(s, longestLine)) }
	difference := compare.Difference{Path: printable(cmp.Or(r.report.Program.Member, r.name())), Kind: "changed", Cause: text.Line(cause)}
	for _, line := range diff {
		difference.Diff = append(difference.Diff, printable(line))
	}
	return compare.Result{Verdict: compare.Different, Differences: []compare.Difference{difference}}
}
