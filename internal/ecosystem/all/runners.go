package all

import "github.com/provgate/provgate/internal/ecosystem"

// Invocation reads a command line that fetches a tool to run it. Both results are nil for any other.
func Invocation(args []string) (ecosystem.Ecosystem, *ecosystem.Invocation) {
	for _, eco := range Ecosystems {
		if parse := eco.Traits().Runners; parse != nil && len(args) > 0 {
			if call := parse(args); call != nil {
				return eco, call
			}
		}
	}
	return nil, nil
}
