package ecosystem

import "strings"

// Hooks are what a hook manager would set up, if it could write to the repository.
type Hooks struct {
	// Env keeps the command itself from trying to set them up.
	Env     []string
	Manager string
	// Commands has the command for each hook, by one of the HookNames. Git's arguments follow it.
	Commands map[string][]string
	// Paths are the values of core.hooksPath by which the manager has git start its hooks on the host.
	Paths []string
	// Switch, if set, names the variable that turns the hooks off when it is 0.
	Switch string
	// Alone says that the command does nothing else.
	Alone bool
}

// HookNames are the hooks that can run confined. Others, such as reference-transaction, would start a sandbox for every ref.
var HookNames = strings.Fields(`pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
	pre-rebase post-rewrite post-checkout post-merge pre-push`)
