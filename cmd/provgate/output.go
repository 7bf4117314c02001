package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// jsonVersion is in every report. Fields may be added under it, never changed or removed.
const jsonVersion = 1

func printJSON(report any) error {
	encoded, err := json.Marshal(report, jsontext.WithIndent("  "), json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = os.Stdout.Write(append(text.JSON(encoded), '\n'))
	}
	return err
}

// report prints value as JSON under a name, or calls plain.
func (a *app) report(name string, value any, plain func()) error {
	if a.json {
		return printJSON(map[string]any{"version": jsonVersion, name: value})
	}
	plain()
	return nil
}

// afterReport ends a command with an error that must not add a second document to its JSON.
func afterReport(to *ui, err error) error {
	if err == nil {
		return nil
	}
	to.Error(err)
	return exitStatus(statusOf(err))
}

// say prints one line of a report, with outside text escaped.
func say(format string, args ...any) { fmt.Println(text.Line(fmt.Sprintf(format, args...))) }

type errorReport struct {
	Refused bool     `json:"refused"`
	Message string   `json:"message"`
	Hints   []string `json:"hints"`
}

// partlyDone is a failure whose JSON also has, under a name, what did succeed.
type partlyDone struct {
	error
	name  string
	value any
}

func (p partlyDone) Unwrap() error { return p.error }

func (a *app) printError(err error) {
	problems := problem.List{err}
	errors.As(err, &problems)
	var entries []errorReport
	for _, p := range problems {
		entries = append(entries, errorReport{problem.Refused(p), text.Short(p.Error()), problem.Hints(p)})
	}
	if done, ok := errors.AsType[partlyDone](err); ok {
		_ = printJSON(map[string]any{"version": jsonVersion, "errors": entries, done.name: done.value}) // as below
		return
	}
	_ = a.report("errors", entries, nil) // the exit status already says that it failed
}
