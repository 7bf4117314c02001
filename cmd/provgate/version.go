package main

import (
	_ "embed"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

type versionReport struct {
	Release  string `json:"release"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  provgate version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := versionReport{release(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.report("provgate", v, func() { say("provgate %s (%s, %s)", v.Release, v.Go, v.Platform) })
		},
	}
}

// sourceVersion is the release that this source is, or follows. release/build.sh reads it here.
const sourceVersion = "v0.1.0"

// version is set by the linker in a release.
var version string

// commit is filled in by git archive, or by release/compile.sh. Otherwise it is git's placeholder.
//
//go:embed commit.txt
var commit string

func release() string {
	stamped := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		stamped = info.Main.Version
	}
	return releaseOf(version, strings.TrimSpace(commit), stamped)
}

// releaseOf puts our commit before Go's stamp, which names another repository's when the source is unpacked inside one.
func releaseOf(linked, commit, stamped string) string {
	switch {
	case linked != "":
		return linked
	case !strings.HasPrefix(commit, "$"):
		return sourceVersion + "+" + commit
	case stamped != "" && stamped != "(devel)":
		return stamped
	}
	return sourceVersion + "+unknown-commit"
}
