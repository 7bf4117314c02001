//go:build linux

package e2e

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A ciService runs a shipped template's scripts as its service would, and returns the review that it shows.
type ciService func(runner *world, task string, inputs map[string]string) (last result, review string)

func onGitHub(runner *world, task string, inputs map[string]string) (last result, review string) {
	var action struct {
		Inputs map[string]any
		Runs   struct {
			Steps []struct {
				If, Shell, Run string
				Env            map[string]string
			}
		}
	}
	runner.check(yaml.Unmarshal([]byte(readPage(runner.T, "../action.yml")), &action))
	inputs = maps.Clone(inputs)
	inputs["task"] = task
	summary := runner.root + "/summary.md"
	runner.write(summary, "")
	for _, step := range action.Runs.Steps {
		if strings.Contains(step.Run, "${{") || step.Shell != "bash" {
			runner.Fatalf("GitHub would write outside text into the script %q", step.Run)
		}
		if step.If != "" && step.If != "inputs.task == '"+task+"'" {
			continue
		}
		job := *runner
		job.env = append(slices.Clone(runner.env), "GITHUB_STEP_SUMMARY="+summary, "RUNNER_TEMP="+runner.root)
		for name, value := range step.Env {
			input := regexp.MustCompile(`^\$\{\{ inputs\.([a-z-]+) }}$`).FindStringSubmatch(value)
			if input == nil || action.Inputs[input[1]] == nil {
				runner.Fatalf("%s is no input", value)
			}
			job.env = append(job.env, name+"="+inputs[input[1]])
		}
		if last = job.host("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step.Run); last.status != 0 {
			break
		}
	}
	return last, runner.read(summary)
}

func onGitLab(runner *world, task string, inputs map[string]string) (last result, review string) {
	var jobs map[string]struct {
		Extends   string
		Before    []string `yaml:"before_script"`
		Script    []string
		Artifacts struct{ Paths []string }
	}
	runner.check(yaml.Unmarshal([]byte(readPage(runner.T, "../deploy/gitlab-ci.yml")), &jobs))
	chosen := jobs["provgate-"+task]
	keyFile := runner.root + "/PROVGATE_ONLINE_KEY"
	runner.write(keyFile, inputs["online-key"])
	job := *runner
	job.env = append(slices.Clone(runner.env), "PROVGATE_TRUST="+inputs["location"], "PROVGATE_ROOT="+inputs["root"],
		"CI_MERGE_REQUEST_DIFF_BASE_SHA="+inputs["base"], "PROVGATE_ONLINE_KEY="+keyFile)
	last = job.host("sh", "-ec", strings.Join(slices.Concat(jobs[chosen.Extends].Before, chosen.Script), "\n"))
	for _, artifact := range chosen.Artifacts.Paths {
		review += runner.read(artifact)
	}
	return last, review
}

func TestCITemplatesProposeAndPublish(t *testing.T) {
	w := newWorld(t)
	team := newQueueTeam(w, w.root+"/queue")
	w.lock()
	base := w.commit()
	for name, service := range map[string]ciService{"github": onGitHub, "gitlab": onGitLab} {
		w.lock(w.publish("for-" + name))
		runner := w.colleague(name)
		inputs := map[string]string{"location": team.shared, "root": team.root, "base": `"; touch injected; $(touch injected) #`}
		last, _ := service(runner, "propose", inputs)
		last.fails()
		w.absent("injected")

		inputs["base"] = base
		last, review := service(runner, "propose", inputs)
		if !strings.Contains(review, name) {
			t.Errorf("%s shows the review %q", name, review)
		}
		team.signTogether(last.queued()...)
		last, _ = service(w.colleague(name+"-publisher"), "publish",
			map[string]string{"location": team.published, "root": team.root, "online-key": w.read(w.state + "/keys/online.key")})
		last.ok().says("published ")
		last, _ = service(runner, "propose", inputs)
		last.ok()
	}
	left, _ := os.ReadDir(w.root)
	if slices.ContainsFunc(left, func(file os.DirEntry) bool { return strings.HasSuffix(file.Name(), ".key") }) {
		t.Error("the action left the online key on the runner")
	}
}
