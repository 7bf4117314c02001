package run

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/provgate/provgate/internal/compose"
	"github.com/provgate/provgate/internal/job"
	"github.com/provgate/provgate/internal/lsp"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
)

// LanguageServer is Run for a command that an editor talks to, through a relay.
func LanguageServer(ctx context.Context, so session.Options, o Options) (*job.Outcome, error) {
	relay, err := lsp.Open(o.Args)
	if err != nil {
		return nil, err
	}
	o.Args = relay.Args
	o.relay = relay
	outcome, err := Run(ctx, so, o)
	broken := relay.Close()
	return outcome, cmp.Or(err, broken)
}

// stdio returns the command's streams.
func (o *Options) stdio() sandbox.Stdio {
	if o.relay == nil {
		return job.Terminal()
	}
	return sandbox.Stdio{o.relay.Stdin, o.relay.Stdout, os.Stderr}
}

// startRelay tells the relay, if there is one, where the trees are mounted.
func (o *Options) startRelay(trees compose.Trees) {
	if o.relay == nil {
		return
	}
	var folders []lsp.Folder
	for _, t := range trees {
		for _, mount := range t.Mounts() {
			folders = append(folders, lsp.Folder{Source: filepath.Join(t.Dir(), mount), Target: filepath.Join(t.Place(), mount)})
		}
	}
	o.relay.Start(folders)
}
