package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
)

func policyCommand(a *app) *cobra.Command {
	return group("policy", "Show, check and sign the policy", policyShow(a), policyCheck(a), policyEdit(a), policyApply(a),
		policyImport(a))
}

func policyShow(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "show", Short: "Print the signed policy", Example: "  provgate policy show > sandbox.hcl", Args: cobra.NoArgs,
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, _ []string) error {
			return a.report("policy", string(s.PolicyText()), func() { printDocument(string(s.PolicyText())) })
		}),
	}
}

// printDocument prints text byte for byte, except to a terminal.
func printDocument(document string) {
	if !isTerminal(os.Stdout) {
		fmt.Print(document)
		return
	}
	for line := range strings.Lines(document) {
		fmt.Println(text.Line(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
}

// loadPolicy returns a file's text, and the policy that signing it would put in force.
func loadPolicy(s *session.Session, path string) ([]byte, *policy.Policy, error) {
	loaded, err := policy.Load(path)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := policy.Parse(path, policy.MarkRebuilds(loaded, s.Policy))
	return loaded, parsed, err
}

func policyCheck(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "check [FILE]", Short: "Check a policy file, and list what signing it would change",
		Long:    "Check a policy file, and list what signing it would change. With no FILE, verify the signed policy.",
		Example: "  provgate policy check sandbox.hcl", Args: cobra.MaximumNArgs(1),
		RunE: a.looking(func(_ *cobra.Command, s *session.Session, args []string) error {
			if len(args) == 0 {
				return a.reportDifferences(nil, "the policy in force is valid")
			}
			_, parsed, err := loadPolicy(s, a.path(args[0]))
			if err != nil {
				return err
			}
			return a.reportDifferences(policy.Compare(s.Policy, parsed), args[0]+" is valid, and not signed")
		}),
	}
}

func policyApply(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "apply FILE", Short: "Sign a policy file in place of the current policy, and list which rights widened",
		Example: "  provgate policy apply sandbox.hcl", Args: cobra.ExactArgs(1),
		RunE: a.signing(func(_ *cobra.Command, s *session.Session, args []string) error {
			loaded, _, err := loadPolicy(s, a.path(args[0]))
			if err != nil {
				return err
			}
			return a.apply(s, loaded)
		}),
	}
}

func (a *app) apply(s *session.Session, loaded []byte) error {
	differences, err := admit.ApplyPolicy(s, loaded)
	if err != nil {
		return err
	}
	return a.reportDifferences(differences, "signed the policy")
}

func policyEdit(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "edit", Short: "Open the policy in $VISUAL or $EDITOR, then sign it", Example: "  EDITOR=nano provgate policy edit",
		Args: cobra.NoArgs,
		RunE: a.signing(func(cmd *cobra.Command, s *session.Session, _ []string) error {
			// The draft lies in the state folder, where no running sandbox can change it.
			draft, err := os.CreateTemp(s.Dirs.Data, "sandbox-*.hcl")
			if err != nil {
				return err
			}
			_, err = draft.Write(s.PolicyText())
			if err = cmp.Or(err, draft.Close()); err != nil {
				return err
			}
			for {
				editor := exec.CommandContext(cmd.Context(), "/bin/sh", "-c", cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")+` "$1"`, "sh",
					draft.Name())
				editor.Stdin = os.Stdin
				editor.Stdout = os.Stdout
				editor.Stderr = os.Stderr
				if err = editor.Run(); err == nil {
					err = a.applyDraft(s, draft.Name())
				}
				if err == nil {
					return os.Remove(draft.Name())
				}
				if a.ui.Interactive() {
					a.ui.Error(err)
					if a.ui.Confirm("Edit it again?") {
						continue
					}
					err = problem.Fail("nothing was signed")
				}
				a.ui.Notice("your draft is kept; to sign it: %s", problem.Command("policy", "apply", draft.Name()))
				return err
			}
		}),
	}
}

func (a *app) applyDraft(s *session.Session, path string) error {
	edited, err := os.ReadFile(path)
	if err == nil {
		edited, err = policy.Embed("sandbox.hcl", s.Project.Dir, edited)
	}
	if err != nil {
		return err
	}
	return a.apply(s, edited)
}

func policyImport(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "import FILE", Short: "Print the HCL for a JSON policy of oc-sandbox or claw-exec",
		Example: "  provgate policy import policy.json >> sandbox.hcl", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			imported, err := policy.ImportFile(a.path(args[0]), "imported")
			if err != nil {
				return err
			}
			return a.report("converted", imported, func() {
				printDocument(imported.HCL)
				for _, note := range imported.Notes {
					a.ui.Notice("%s", note)
				}
			})
		},
	}
}

func (a *app) reportDifferences(differences []policy.Difference, outcome string) error {
	return a.report("changes", differences, func() {
		for _, d := range differences {
			if d.Widened {
				a.ui.line("  widened:  %s", d.Text)
			} else {
				a.ui.line("  narrowed: %s", d.Text)
			}
		}
		if len(differences) == 0 {
			outcome += "; no right changes"
		}
		a.ui.Notice("%s", outcome)
	})
}
