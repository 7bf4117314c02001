package main

import (
	"runtime"
	"runtime/debug"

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

// version is set by the linker in a release.
var version string

// release is that, or else what the Go toolchain stamped from version control.
func release() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
