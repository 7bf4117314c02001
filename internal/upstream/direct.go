package upstream

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/problem"
)

// Direct is the source of the Go modules that come from their own repositories. Below it lie a module proxy's paths.
const Direct = "direct"

// direct has the user's go command fetch a module, with their credentials. That runs none of the module's code.
func (c *Client) direct(ctx context.Context, file string, limit int64, consume func(io.Reader) error) error {
	escaped, file, _ := strings.Cut(file, "/@")
	name, err := module.UnescapePath(escaped)
	if err != nil {
		return err
	}
	if c.offline {
		return offline(name)
	}
	host, _, _ := strings.Cut(name, "/")
	if err := checkResolved(ctx, host); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "provgate-go-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file, kind := strings.TrimPrefix(file, "v/"), path.Ext(file)
	version, err := module.UnescapeVersion(strings.TrimSuffix(file, kind))
	if err != nil {
		return err
	}
	args := []string{"mod", "download", "-json", name + "@" + version}
	if file == "list" {
		args = []string{"list", "-m", "-e", "-json", "-versions", name + "@latest"}
	}
	found, err := runGo(ctx, dir, name, args)
	if err != nil {
		return err
	}
	switch kind {
	case ".zip":
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() { writer.CloseWithError(storeZip(writer, found.Zip)) }()
		return consumeAtMost(limit, name, reader, consume)
	case ".mod":
		found.Info = found.GoMod
	}
	content := []byte(strings.Join(found.Versions, "\n"))
	if file != "list" {
		if content, err = os.ReadFile(found.Info); err != nil {
			return err
		}
	}
	return consumeAtMost(limit, name, bytes.NewReader(content), consume)
}

type goModule struct {
	Info, GoMod, Zip string
	Versions         []string
	Error            any
}

func runGo(ctx context.Context, dir, name string, args []string) (found goModule, err error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOMODCACHE="+dir+"/mod", "GOFLAGS=-modcacherw", "GOPROXY=direct", "GOSUMDB=off", "GOWORK=off",
		"GOTOOLCHAIN=local", "GIT_TERMINAL_PROMPT=0")
	output, err := cmd.Output()
	if json.Unmarshal(output, &found) != nil {
		return found, problem.Fail("the go command could not fetch %s from its repository: %w", name, err)
	}
	if found.Error != nil {
		// Most paths that go asks about are no modules, and it does not say so in any fixed way.
		return found, problem.Fail("%w in its repository: %.300s", ErrNotFound, fmt.Sprint(found.Error))
	}
	return found, nil
}

// storeZip copies a module's zip sorted and uncompressed, so that every Go release gives the same bytes.
func storeZip(w io.Writer, name string) error {
	original, err := zip.OpenReader(name)
	if err != nil {
		return err
	}
	defer original.Close() //nolint:errcheck // it was only read
	slices.SortFunc(original.File, func(a, b *zip.File) int { return strings.Compare(a.Name, b.Name) })
	stored := zip.NewWriter(w)
	for _, file := range original.File {
		content, openErr := file.Open()
		entry, createErr := stored.CreateHeader(&zip.FileHeader{Name: file.Name, Method: zip.Store})
		if err := errors.Join(openErr, createErr); err != nil {
			return err
		}
		if _, err := io.Copy(entry, content); err != nil {
			return err
		}
	}
	return stored.Close()
}
