package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/team"
)

func trustName(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "name [NAME=]KEY...",
		Short: "Give approvers the names by which they are shown",
		Long: `Give approvers the names by which they are shown. This takes the policy key and the online key.
KEY may be a file. Without NAME, the name is the file's name, or else the comment after the key.`,
		Example: "  provgate trust name ada.pub 'Bo Lind=bo.pub'",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.signing(func(_ *cobra.Command, s *session.Session, args []string) error {
			_, named, err := team.ReadKeys(s, args)
			if err != nil {
				return usageError{err}
			}
			if len(named) < len(args) {
				return usageError{errors.New("give each key as NAME=KEY")}
			}
			if err := team.Name(s, named); err != nil {
				return err
			}
			return a.showTrust(s)
		}),
	}
}
