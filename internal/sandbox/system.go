package sandbox

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const hostname = "provgate"

var (
	kernelFolders = []string{"/sys/devices/system", "/sys/fs/cgroup"}
	systemFolders = append([]string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"}, kernelFolders...)
)

// /etc is shown by list. For root, ownership alone would open shadow and the host's keys.
var sharedConfiguration = []string{
	"alternatives", "ld.so.cache", "ld-musl-*", "localtime", "timezone", "*-release", "debian_version",
	"ca-certificates", "crypto-policies", "fonts", "mime.types", "protocols", "services", "terminfo",
	"inputrc", "bash.bashrc", "java*", "python3*", "perl", "chromium*",
}

var sharedBelowEtc = []string{
	"/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust",
	"/etc/apt/keyrings", "/etc/apt/trusted.gpg.d", "/etc/maven/m2.conf", "/etc/maven/logging",
}

// systemMounts are the host's system folders, read-only.
func systemMounts() []Mount {
	paths := slices.Concat(systemFolders, sharedBelowEtc)
	entries, _ := os.ReadDir("/etc") // what is missing is left out
	for _, entry := range entries {
		if slices.ContainsFunc(sharedConfiguration, func(pattern string) bool {
			start, end, isPattern := strings.Cut(pattern, "*") // each has one at most
			return pattern == entry.Name() || (isPattern && strings.HasPrefix(entry.Name(), start) && strings.HasSuffix(entry.Name(), end))
		}) {
			paths = append(paths, "/etc/"+entry.Name())
		}
	}
	return hostMounts(paths)
}

func hostMounts(paths []string) (mounts []Mount) {
	for _, name := range paths {
		info, err := os.Lstat(name)
		if err != nil {
			continue
		}
		if info.Mode().Type() == fs.ModeSymlink {
			real, err := filepath.EvalSymlinks(name)
			if err != nil {
				continue
			}
			if IsSystem(real) {
				mounts = append(mounts, Mount{Kind: Symlink, Target: name, Source: real})
				continue
			}
		}
		mounts = append(mounts, Mount{Kind: Bind, Target: name, Source: name})
	}
	return mounts
}

// Identity returns the files of an /etc that knows one user and one name server.
func Identity(user string, id User, home string, nameServer netip.Addr) (mounts []Mount) {
	for name, content := range map[string]string{
		"passwd":        fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n", user, id.UID, id.GID, home),
		"group":         fmt.Sprintf("%s:x:%d:\nnogroup:x:65534:\n", user, id.GID),
		"hostname":      hostname + "\n",
		"hosts":         "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
		"resolv.conf":   "nameserver " + nameServer.String() + "\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	} {
		mounts = append(mounts, Mount{Kind: File, Target: "/etc/" + name, Source: content})
	}
	return mounts
}

// IsSystem reports whether a path with no links in it lies in a system folder.
func IsSystem(name string) bool {
	return slices.ContainsFunc(systemFolders, func(folder string) bool { return Within(name, folder) })
}

// Within reports whether name is dir or lies beneath it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
