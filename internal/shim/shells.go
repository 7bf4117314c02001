package shim

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/filetree"
)

// A shellFile is one that a shell reads as it starts.
type shellFile struct {
	path   string
	script func(folder string) string
	// wanted says that the user has the shell, and that it would read this file.
	wanted bool
}

// shellFiles lists every file that may have a block.
func shellFiles() (files []shellFile, err error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	has := func(shell string) bool {
		return filepath.Base(os.Getenv("SHELL")) == shell || ecosystem.Program(shell) != ""
	}
	files = append(files, shellFile{filepath.Join(home, ".bashrc"), shScript, has("bash")})
	// bash reads only the first of these that exists, so a new .bash_profile would hide a .profile.
	logins := []string{filepath.Join(home, ".bash_profile"), filepath.Join(home, ".bash_login"), filepath.Join(home, ".profile")}
	read := slices.IndexFunc(logins, func(file string) bool { return filetree.Exists(file) || filepath.Base(file) == ".profile" })
	for i, file := range logins {
		files = append(files, shellFile{file, shScript, i == read})
	}
	for _, name := range []string{".zshrc", ".zprofile"} {
		files = append(files, shellFile{filepath.Join(cmp.Or(os.Getenv("ZDOTDIR"), home), name), shScript, has("zsh")})
	}
	return append(files, shellFile{ecosystem.InConfigHome("fish", "config.fish"), fishScript, has("fish")}), nil
}

// shScript is one for bash, zsh and dash, since people link one file to another's name. Its function starts no process,
// sets no variable but PATH, and keeps the last command's status, which a prompt may show.
//
// Version managers put their hooks in front, so bash gets this one last. In zsh, preexec comes after all hooks of the prompt.
func shScript(folder string) string {
	return `_provgate_shims() {
  set -- "$?" ` + shellescape.Quote(folder) + ` ":${PATH}:"
  case "$PATH" in "$2":*) return "$1" ;; esac
  case "$3" in *:"$2":*) set -- "$1" "$2" "${3%%:"$2":*}:${3#*:"$2":}" ;; esac
  export PATH="${2}${3%:}"
  return "$1"
}
_provgate_hook() { _provgate_shims || true; }
_provgate_hook
if [ -n "${ZSH_VERSION-}" ]; then
  autoload -Uz add-zsh-hook
  add-zsh-hook precmd _provgate_hook
  add-zsh-hook preexec _provgate_hook
  add-zsh-hook chpwd _provgate_hook
elif [ -n "${BASH_VERSION-}" ]; then
  case "${PROMPT_COMMAND-}" in
    *_provgate_shims*) ;;
    *) PROMPT_COMMAND="${PROMPT_COMMAND:+$PROMPT_COMMAND
}_provgate_shims" ;;
  esac
fi
`
}

func fishScript(folder string) string {
	quoted := "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(folder) + "'"
	return `function _provgate_shims --on-event fish_prompt --on-event fish_preexec --on-variable PWD
  set -l folder ` + quoted + `
  set -l others $PATH
  if set -l at (contains -i -- $folder $others)
    set -e others[$at]
  end
  set -gx PATH $folder $others
end
_provgate_shims
`
}
