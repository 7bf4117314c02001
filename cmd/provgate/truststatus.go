package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/keyring"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/team"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func trustStatus(a *app) *cobra.Command {
	var role string
	command := &cobra.Command{
		Use:     "status",
		Short:   "Show the repository in use, its keys, and what expires when",
		Example: "  provgate trust status\n  provgate trust status --pem artifact > artifact.pub",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if role == "" {
				return a.looking(func(_ *cobra.Command, s *session.Session, _ []string) error { return a.showTrust(s) })(cmd, args)
			}
			if !slices.Contains(team.Roles, role) {
				return usageError{fmt.Errorf("the roles are %s", strings.Join(team.Roles, ", "))}
			}
			// Whoever asks for a key means to hand it out, perhaps before it has signed anything. So it is made if need be.
			return a.signing(func(_ *cobra.Command, s *session.Session, _ []string) error { return printKeys(s, role) })(cmd, args)
		},
	}
	command.Flags().StringVar(&role, "pem", "", "print only the public keys of this `ROLE` as PEM, making yours if you have none")
	return command
}

func printKeys(s *session.Session, role string) error {
	status, err := s.Repo.Status()
	for _, key := range status.Holders[role].Keys {
		fmt.Printf("%s", keyring.PEM(key))
	}
	return err
}

type trustReport struct {
	Team     bool                  `json:"team"`
	Location string                `json:"location,omitzero"`
	Root     manifest.Digest       `json:"root,omitzero"`
	Roles    map[string]roleReport `json:"roles"`
	Expires  map[string]time.Time  `json:"expires"`
	Warnings []string              `json:"warnings"`
}

type roleReport struct {
	Threshold int      `json:"threshold"`
	Keys      []string `json:"keys"`
	// Names go by key.
	Names map[string]string `json:"names,omitempty"`
}

func (a *app) showTrust(s *session.Session) error {
	if s.Repo == nil {
		return a.report("trust", trustReport{}, func() {
			say("there is no trust repository yet; the first run or approval creates it in %s", s.Dirs.Trust())
		})
	}
	status, err := s.Repo.Status()
	if err != nil {
		return err
	}
	keys, err := s.Keys.List()
	if err != nil {
		return err
	}
	yours := map[string]string{}
	for _, key := range keys {
		yours[keyring.Format(key.Public())] = "  (yours: " + key.Name + ")"
	}
	report := trustReport{s.Repo.Team(), status.Location, status.Root, map[string]roleReport{}, status.Expires, team.Expiring(s, status)}
	for role, holder := range status.Holders {
		listed := roleReport{Threshold: holder.Threshold, Names: map[string]string{}}
		for _, key := range holder.Keys {
			known := trust.Identify(s.Repo, keyring.Format(key))
			listed.Keys = append(listed.Keys, known.Key)
			if known.Name != "" {
				listed.Names[known.Key] = known.Name
			}
		}
		report.Roles[role] = listed
	}
	return a.report("trust", report, func() {
		if report.Location != "" {
			say("follow it with: %s", problem.Command("trust", "follow", report.Location, "--root", string(report.Root)))
		} else {
			say("its first root is %s", report.Root)
		}
		for _, role := range team.Roles {
			say("%s: %d of", role, report.Roles[role].Threshold)
			for _, key := range report.Roles[role].Keys {
				say("  %s%s", trust.KeyName(s.Repo, key), yours[key])
			}
		}
		for _, name := range slices.Sorted(maps.Keys(report.Expires)) {
			say("%s expires %s", name, report.Expires[name].Format("2006-01-02 15:04 UTC"))
		}
		a.warnOfExpiry(s)
	})
}

func (a *app) warnOfExpiry(s *session.Session) {
	if s.Repo == nil {
		return
	}
	status, _ := s.Repo.Status() // whoever needs more than a warning reports a failure
	for _, warning := range team.Expiring(s, status) {
		a.ui.Notice("warning: %s", warning)
	}
}
