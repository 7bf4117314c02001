package plugin

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

const maxClientFile = 32 << 20

// serverLists are where clients keep their servers. The last two are VS Code's, in mcp.json and in settings.json.
var serverLists = []string{"/mcpServers", "/servers", "/mcp/servers"}

// A clientFile is an MCP client's configuration, with its comments and layout.
type clientFile struct {
	// path leads through no link, so that a link to the file stays one.
	path     string
	mode     os.FileMode
	original []byte
	root     hujson.Value
}

func readClientFile(name string) (f *clientFile, err error) {
	f = &clientFile{}
	if f.path, err = filepath.EvalSymlinks(name); err != nil {
		return nil, err
	}
	info, err := os.Stat(f.path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxClientFile {
		return nil, problem.Fail("%s is no file of up to %d MiB", name, maxClientFile>>20)
	}
	f.mode = info.Mode().Perm()
	if f.original, err = os.ReadFile(f.path); err != nil {
		return nil, err
	}
	// The parser takes a stack frame for each bracket that is open.
	if _, err := decode.JSONC(f.original); err != nil {
		return nil, problem.Fail("%s: %w", name, err)
	}
	// A comment on the last line needs its line's end.
	if f.root, err = hujson.Parse(slices.Concat(text.TrimBOM(f.original), []byte("\n"))); err != nil {
		return nil, problem.Fail("%s is not JSON in UTF-8: %w", name, err)
	}
	return f, nil
}

func (f *clientFile) servers() (servers []hujson.ObjectMember) {
	for _, pointer := range serverLists {
		if list := f.root.Find(pointer); list != nil {
			if object, isObject := list.Value.(*hujson.Object); isObject {
				servers = append(servers, object.Members...)
			}
		}
	}
	return servers
}

// save replaces the file in one step, if an entry has changed.
func (f *clientFile) save() error {
	mark := f.original[:len(f.original)-len(text.TrimBOM(f.original))]
	edited := slices.Concat(mark, bytes.TrimSuffix(f.root.Pack(), []byte("\n")))
	if bytes.Equal(edited, f.original) {
		return nil
	}
	if current, err := os.ReadFile(f.path); err != nil || !bytes.Equal(current, f.original) {
		return problem.Fail("%s was changed meanwhile, and is left as it is", f.path).Hint("import it again")
	}
	return durable.WriteFile(f.path, edited, f.mode)
}

// setCommand has an entry start program with the words of head and then of tail.
// Those of tail take the places of its last arguments, and every comment stays.
func setCommand(entry hujson.Value, program string, head, tail []string) {
	entry.Find("/command").Value = hujson.String(program)
	args := entry.Find("/args").Value.(*hujson.Array)
	dropped := args.Elements[:len(args.Elements)-len(tail)]
	kept := args.Elements[len(dropped):]
	for i, word := range tail {
		if kept[i].Value.(hujson.Literal).String() != word {
			kept[i].Value = hujson.String(word)
		}
	}
	added := make([]hujson.Value, len(head))
	for i, word := range head {
		added[i] = hujson.Value{BeforeExtra: gapLike(dropped[0].BeforeExtra), Value: hujson.String(word)}
	}
	added[0].BeforeExtra = dropped[0].BeforeExtra
	for i, element := range dropped {
		if i > 0 {
			added[1].BeforeExtra = slices.Concat(added[1].BeforeExtra, commentsIn(element.BeforeExtra))
		}
		added[1].BeforeExtra = slices.Concat(added[1].BeforeExtra, commentsIn(element.AfterExtra))
	}
	args.Elements = slices.Concat(added, kept)
}

// gapLike returns what stands between the elements of a list whose first one follows before.
func gapLike(before hujson.Extra) hujson.Extra {
	at := bytes.LastIndexByte(before, '\n')
	if at < 0 || commentsIn(before[at:]) != nil {
		return hujson.Extra(" ")
	}
	return before[len(bytes.TrimSuffix(before[:at], []byte("\r"))):]
}

func commentsIn(extra hujson.Extra) hujson.Extra {
	if len(bytes.TrimSpace(extra)) == 0 {
		return nil
	}
	return extra
}
