package policy

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// An Import is a JSON policy of oc-sandbox or claw-exec, as a profile.
type Import struct {
	HCL string `json:"hcl"`
	// Notes say what could not be carried over, or means something else here.
	Notes []string `json:"notes"`
}

func (i *Import) note(format string, args ...any) {
	i.Notes = append(i.Notes, fmt.Sprintf(format, args...))
}

// ImportFile translates a policy with the keys allowed_syscalls, network_allowed and allowed_files.
func ImportFile(path, profile string) (*Import, error) {
	data, err := readBounded(path)
	if err != nil {
		return nil, err
	}
	var foreign map[string]any
	if err := json.Unmarshal(text.TrimBOM(data), &foreign); err != nil {
		return nil, problem.Fail("%s is not a JSON object: %w", path, err)
	}
	result := &Import{}
	lists := map[string][]string{"capabilities": {Command + ": *"}}
	known := false
	for _, key := range slices.Sorted(maps.Keys(foreign)) {
		var list string
		var translate func(item string) (string, error)
		switch strings.ToLower(key) {
		case "allowed_syscalls":
			list = "syscalls"
			translate = importSyscall
		case "allowed_files":
			list = "filesystem"
			translate = importPath
			result.note(`%s does not say which files may be written, so all are "read:"; change those that need it to "write:"`, key)
		case "network_allowed":
			list = "capabilities"
			translate = importHost
		default:
			result.note("the key %q has no counterpart, and was left out", key)
			continue
		}
		known = true
		if allowed, isFlag := foreign[key].(bool); isFlag && list == "capabilities" {
			if allowed {
				result.note(`%s opens the whole network, and a grant opens one host: add "net: https://HOST" for each`, key)
			}
			continue
		}
		items, isList := foreign[key].([]any)
		if !isList {
			return nil, problem.Fail("%s: %s must be a list", path, key)
		}
		lists[list] = append([]string{}, lists[list]...)
		for _, item := range items {
			text, isText := item.(string)
			translated, err := translate(strings.TrimSpace(text))
			if !isText || err != nil {
				result.note("%s: %v was left out (%v)", key, item, err)
				continue
			}
			lists[list] = append(lists[list], translated)
		}
	}
	if !known {
		return nil, problem.Fail("%s has none of allowed_syscalls, network_allowed and allowed_files", path)
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		lines = append(lines, key+" = [")
		for _, item := range lists[key] {
			lines = append(lines, "  "+quote(item)+",")
		}
		lines = append(lines, "]")
	}
	result.HCL = string(bytes.TrimLeft(appendBlock(nil, blockName{"profile", profile}, lines...), "\n"))
	return result, nil
}

func importSyscall(name string) (string, error) {
	name = strings.ToLower(name)
	return name, checkSyscall(name)
}

func importPath(path string) (string, error) {
	if path != "" && !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "~") {
		path = projectVariable + "/" + path
	}
	grant, err := ParsePathGrant("read:" + path)
	return grant.String(), err
}

func importHost(host string) (string, error) {
	if !strings.Contains(host, "://") {
		host = "https://" + host
	}
	c, err := ParseCapability(Net + ":" + host)
	return Net + ": " + c.Value, err
}
