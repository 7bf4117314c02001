package gomod

import (
	"golang.org/x/mod/module"

	"github.com/provgate/provgate/internal/ecosystem"
)

// sourced are the settings that a mirror's clients turn off, and that an approval behind it needs back.
var sourced = map[string]bool{"GONOPROXY": true, "GONOSUMDB": true, "GOSUMDB": false}

// adopt keeps the mirror's private modules from any proxy. It never weakens a checksum database that the user has on.
func adopt(config *ecosystem.Config, told map[string]string) {
	own := config.Private
	config.Private = func(name string) bool { return own(name) || module.MatchPrefixPatterns(told["GONOPROXY"], name) }
	if config.Settings["GOSUMDB"] == "off" {
		config.Settings["GOSUMDB"] = told["GOSUMDB"]
		config.Settings["GONOSUMDB"] += "," + told["GONOSUMDB"]
	}
}
