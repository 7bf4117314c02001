package main

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/build"
	"github.com/provgate/provgate/internal/bundle"
	"github.com/provgate/provgate/internal/gc"
	"github.com/provgate/provgate/internal/plugin"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/provenance"
	"github.com/provgate/provgate/internal/published"
	"github.com/provgate/provgate/internal/report"
	"github.com/provgate/provgate/internal/review"
	"github.com/provgate/provgate/internal/run"
	"github.com/provgate/provgate/internal/runlog"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/shim"
	"github.com/provgate/provgate/internal/team"
	"github.com/provgate/provgate/internal/testenv"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
)

// reports has the types that are printed under each name, and under "log" the run.
var reports = map[string][]any{
	"approvals": {approvalReport{}}, "built": {build.Built{}}, "changes": {policy.Difference{}}, "check": {treestore.CheckReport{}},
	"collected": {gc.Collected{}}, "converted": {policy.Import{}}, "errors": {errorReport{}}, "exported": {exportReport{}},
	"findings": {sandbox.Finding{}}, "images": {imageReport{}}, "imported": {bundle.Report{}}, "keys": {keyReport{}},
	"lockfiles": {report.LockfileStatus{}}, "log": {runlog.Run{}}, "mounts": {mountReport{}}, "packages": {report.Explanation{}},
	"plugins": {plugin.Listed{}}, "policy": nil, "provgate": {versionReport{}}, "published": nil, "rebuilt": {published.Rebuilt{}},
	"removed": nil, "revocations": {revocationReport{}}, "revoked": {team.Revoked{}}, "runs": {report.RunSummary{}},
	"signed": {signedReport{}}, "trust": {trustReport{}}, "verified": {build.Verified{}, provenance.Result{}}, "written": nil,
	"path": nil, "shimmed": {shim.Change{}}, "shims": {shim.Status{}},
	"review": {review.Report{}},
	"diff":   {published.Upgrade{}},
	"audit":  {report.Audit{}},

	"rebuilds": {published.Survey{}},
	"hooks":    {run.ConfinedHooks{}}, "stopped": nil,
}

// addFields notes the JSON names in a type, at any depth.
func addFields(t reflect.Type, names map[string]bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		addFields(t.Elem(), names)
	case reflect.Struct:
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() && name != "-" {
				addFields(field.Type, names)
				if name != "" || !field.Anonymous {
					names[name] = true
				}
			}
		}
	default:
	}
}

// Most reports are types of other packages, where a tag can be changed with no thought of the scripts that read it.
func TestJSONFieldsAreThoseInTheManual(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	// A row ends in a name and its fields. A name in capitals is a part that other rows share.
	rows := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\|.*?`(\\w+)`[^|`]* \\| ([^|]*) \\|$").FindAllStringSubmatch(string(page[strings.Index(string(page), "## JSON"):]), -1) {
		rows[row[1]] = row[2]
	}
	var listed func(row string) []string
	listed = func(row string) (names []string) {
		for _, span := range codeSpan.FindAllStringSubmatch(rows[row], -1) {
			for _, name := range regexp.MustCompile(`\w+`).FindAllString(span[1], -1) {
				if name == strings.ToUpper(name) {
					names = append(names, listed(name)...)
				} else {
					names = append(names, name)
				}
			}
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	for name, values := range reports {
		fields := map[string]bool{}
		for _, value := range values {
			addFields(reflect.TypeOf(value), fields)
		}
		if printed := slices.Sorted(maps.Keys(fields)); rows[name] == "" || !slices.Equal(printed, listed(name)) {
			t.Errorf("%s has %q, and the manual says %q", name, printed, listed(name))
		}
	}
	files, _ := filepath.Glob("*.go")
	unused := maps.Clone(reports)
	for _, file := range files {
		source, _ := os.ReadFile(file)
		for _, call := range regexp.MustCompile(`a\.report\("(\w+)"`).FindAllStringSubmatch(string(source), -1) {
			delete(unused, call[1])
			if rows[call[1]] == "" {
				t.Errorf("%s reports %s, which the manual lacks", file, call[1])
			}
		}
	}
	delete(unused, "log")
	if len(unused) > 0 {
		t.Errorf("nothing reports %q", slices.Collect(maps.Keys(unused)))
	}
}

func TestFailureIsTheOnlyJSONObject(t *testing.T) {
	newUser(t)
	for _, line := range []string{"status --export approval", "trust key --key absent.key"} {
		var report struct{ Errors []errorReport }
		if _, stdout, _ := typed(t, "--json "+line); json.Unmarshal([]byte(stdout), &report) != nil || len(report.Errors) != 1 {
			t.Errorf("%s printed %s", line, stdout)
		}
	}
}

func TestCommandsWithLittleToSayReportAsJSONToo(t *testing.T) {
	testenv.Need(t, "git")
	newUser(t)
	const project = `git init -q; mkdir .husky; echo true > .husky/pre-commit
		echo '{"scripts": {"prepare": "husky"}, "devDependencies": {"husky": "9"}}' > package.json`
	if output, err := exec.Command("sh", "-ec", project).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, c := range []struct{ line, name, holds string }{
		{"hooks -- npm install", "hooks", "pre-commit"},
		{"trust init " + t.TempDir(), "trust", "root"},
		{"trust follow --stop", "stopped", "true"},
	} {
		var report map[string]json.RawMessage
		status, stdout, stderr := typed(t, "--json "+c.line)
		if status != 0 || json.Unmarshal([]byte(stdout), &report) != nil || !strings.Contains(string(report[c.name]), c.holds) {
			t.Errorf("%s: status %d, and it printed %q; %s", c.line, status, stdout, stderr)
		}
	}
}

// Their output is a file for another program, and the first release promised that the flag leaves it alone.
func TestKeysAndClientSettingsAreNeverJSON(t *testing.T) {
	newUser(t)
	for _, line := range []string{"trust status --pem artifact", "serve --print-config npm"} {
		_, plain, _ := typed(t, line)
		status, stdout, stderr := typed(t, "--json "+line)
		if status != 0 || plain == "" || stdout != plain {
			t.Errorf("%s: status %d, and it printed %q; %s", line, status, stdout, stderr)
		}
	}
}

func TestWhyNamesEveryApprover(t *testing.T) {
	stdout, _ := captured(t, func() {
		explain(report.Explanation{ApprovedBy: []trust.Approver{{Name: "ada", Key: "ed25519:a"}, {Key: "ed25519:b"}}})
	})
	if !strings.Contains(stdout, "by ada (ed25519:a) and ed25519:b\n") {
		t.Fatal(stdout)
	}
}
