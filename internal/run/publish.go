package run

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/shim"
)

// packedDir is where a sandbox leaves the archive that is to be published.
const packedDir = "/run/provgate-packed"

// publish packs in the sandbox, which has no login, and uploads outside, where no script runs.
func publish(ctx context.Context, so session.Options, publisher *ecosystem.Publisher, call ecosystem.Call) (int, error) {
	if call.Misfit != "" {
		return 0, problem.Fail("provgate cannot run %s with %s", strings.Join(call.Verb, " "), call.Misfit).
			Hint("publish one package at a time, from its own folder; the options are: %s", strings.ReplaceAll(publisher.Options, "=", ""))
	}
	usersPath := os.Getenv("PATH")
	// Each session takes the projects' folders off PATH, and a sandbox needs them.
	inSandbox := func(o Options) (int, error) {
		_ = os.Setenv("PATH", usersPath) // it was a valid value
		return confine(ctx, so, o)
	}
	s, err := session.Look(so)
	if err != nil {
		return 0, err
	}
	plan, err := publisher.Plan(call, s.Project.Dir, s.Project.Root, packedDir)
	if err != nil {
		return 0, err
	}
	if plan.Pack != nil {
		packed, discard, err := s.Throwaway()
		if err != nil {
			return 0, err
		}
		defer discard()
		mounts := []sandbox.Mount{{Source: packed, Target: packedDir, Writable: true}}
		if status, err := inSandbox(Options{Args: plan.Pack, mounts: mounts}); err != nil || status != 0 {
			return status, err
		}
		if plan.Archive, err = onlyFileIn(packed); err != nil {
			return 0, err
		}
	}
	if status, err := upload(ctx, s, plan); err != nil || status != 0 || plan.After == nil {
		return status, err
	}
	return inSandbox(Options{Args: plan.After})
}

func onlyFileIn(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if len(entries) != 1 || !entries[0].Type().IsRegular() {
		return "", problem.Fail("packing did not leave exactly one archive")
	}
	return filepath.Join(dir, entries[0].Name()), nil
}

// upload checks and sends a copy, which no sandbox can change in between.
func upload(ctx context.Context, s *session.Session, plan ecosystem.Publication) (int, error) {
	original, size, err := ecosystem.OpenProjectFile(filepath.Dir(plan.Archive), filepath.Base(plan.Archive))
	if err != nil {
		return 0, problem.Fail("cannot publish %s: %w", plan.Archive, err)
	}
	defer original.Close()
	empty, discard, err := shim.EmptyFolder(s)
	if err != nil {
		return 0, err
	}
	defer discard()
	copied, err := os.Create(filepath.Join(empty, plan.File))
	if err != nil {
		return 0, err
	}
	defer copied.Close()
	if err := archive.Repack(copied, original, archive.NewBudget(s.Policy.Limits, size)); err != nil {
		return 0, err
	}
	if size, err = copied.Seek(0, io.SeekCurrent); err != nil {
		return 0, err
	}
	if err := plan.Check(io.NewSectionReader(copied, 0, size), archive.NewBudget(s.Policy.Limits, size)); err != nil {
		return 0, err
	}
	return shim.Outside(ctx, empty, plan.Upload)
}
