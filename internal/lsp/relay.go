// Package lsp stands between an editor and a confined language server, which see different processes and different files.
//
// The server cannot see the editor's process, and would exit on finding it gone, so it is not told of it. The editor
// cannot see what is mounted in the sandbox, so it is given the same files in the store. All else passes as it is:
// a [Relay] is no filter, and what the editor does at a server's request is the editor's affair.
package lsp

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/provgate/provgate/internal/problem"
)

// The arguments that editors add to a server's command, and the variable by which Node names its channel.
const (
	processFlag     = "--clientProcessId"
	channelFlag     = "--node-ipc"
	streamsFlag     = "--stdio"
	channelVariable = "NODE_CHANNEL_FD"
)

// A Relay goes through Open, Start and Close.
type Relay struct {
	// Args is the server's command, and Stdin and Stdout are its streams.
	Args          []string
	Stdin, Stdout *os.File

	editor               framing
	toServer, fromServer *os.File
	answers              sync.WaitGroup
	failures             chan error
}

// Open makes the streams for the server that args start. The editor is on provgate's own, or on Node's channel if args ask for that.
func Open(args []string) (r *Relay, err error) {
	r = &Relay{Args: withoutProcess(args), editor: newHeaded(os.Stdin, os.Stdout), failures: make(chan error, 1)}
	if len(r.Args) == 0 {
		return nil, problem.Fail("--lsp needs the command of a language server").Hint("for examples: provgate editor neovim")
	}
	if at := slices.Index(r.Args, channelFlag); at >= 0 {
		r.Args[at] = streamsFlag
		if r.editor, err = nodeChannel(); err != nil {
			return nil, err
		}
	}
	if r.Stdin, r.toServer, err = os.Pipe(); err != nil {
		return nil, err
	}
	r.fromServer, r.Stdout, err = os.Pipe()
	return r, err
}

func withoutProcess(args []string) (kept []string) {
	for i := 0; i < len(args); i++ {
		if args[i] == processFlag {
			i++
		} else if !strings.HasPrefix(args[i], processFlag+"=") {
			kept = append(kept, args[i])
		}
	}
	return kept
}

func nodeChannel() (framing, error) {
	descriptor, err := strconv.Atoi(os.Getenv(channelVariable))
	var stat syscall.Stat_t
	if err != nil || syscall.Fstat(descriptor, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFSOCK {
		return nil, problem.Fail("%s: %s names no channel to the editor", channelFlag, channelVariable).Hint("use %s", streamsFlag)
	}
	// The channel is provgate's alone, even if the profile grants every variable.
	syscall.CloseOnExec(descriptor)
	channel := os.NewFile(uintptr(descriptor), "the editor's channel")
	return newLined(channel, channel), os.Unsetenv(channelVariable)
}

// Start passes messages both ways, until one side ends.
func (r *Relay) Start(folders []Folder) {
	places := placesOf(folders)
	server := newHeaded(r.fromServer, r.toServer)
	go r.pass("the editor", r.editor, server, places.forServer)
	r.answers.Go(func() {
		defer r.fromServer.Close()
		r.pass("the language server", server, r.editor, places.forEditor)
	})
}

// pass ends the server's input when it is done, which tells a server to exit.
func (r *Relay) pass(sender string, from, to framing, edit editing) {
	defer r.toServer.Close()
	for {
		message, err := from.read()
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return
		}
		if err == nil {
			message, err = rewrite(message, edit)
		}
		if err != nil {
			r.fail(fmt.Errorf("%s broke the protocol: %w", sender, err))
			return
		}
		if to.write(message) != nil {
			return // the other side has gone
		}
	}
}

// fail keeps the first failure, of which any other follows.
func (r *Relay) fail(err error) {
	select {
	case r.failures <- err:
	default:
	}
}

// Close delivers the last answers of a server that has ended, and reports a side that broke the protocol.
func (r *Relay) Close() error {
	err := errors.Join(r.Stdin.Close(), r.Stdout.Close())
	r.answers.Wait()
	select {
	case err = <-r.failures:
	default:
	}
	return err
}
