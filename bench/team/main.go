//go:build linux

// Command team is the part of bench that needs provgate's libraries. It is a
// program of its own because a child's peak memory starts at its parent's.
//
//	team mirror DIR          print that row
//	team mirror-memory DIR   print that row
//	team admission DIR       print that row
//	team publish DIR COUNT   set up a member of a team with COUNT manifests
//	team cover DIR COUNT     the same, with a project that is covered and one that is approved
//	team scale DIR           write a usual and a large project, each with its team, and serve their packages
//	team workspaces DIR      write projects with no workspace and with 300, and serve their packages
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// patience bounds each job.
const patience = 15 * time.Minute

var errUsage = errors.New("usage: team mirror|mirror-memory|admission|scale|workspaces DIR, or team publish|cover DIR COUNT")

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch {
	case len(args) == 2 && args[0] == "mirror":
		return measureRates(ctx, args[1])
	case len(args) == 2 && args[0] == "mirror-memory":
		return measureMemory(ctx, args[1])
	case len(args) == 2 && args[0] == "admission":
		return measureAdmission(ctx, args[1])
	case len(args) == 2 && args[0] == "scale":
		return serveScale(ctx, args[1])
	case len(args) == 2 && args[0] == "workspaces":
		return serveWorkspaces(args[1])
	case len(args) == 3 && (args[0] == "publish" || args[0] == "cover"):
		count, err := strconv.Atoi(args[2])
		if err != nil {
			return err
		}
		return publish(ctx, args[1], count, args[0] == "cover")
	}
	return errUsage
}
