package imagefile

import (
	"fmt"
	"os"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// These bound variables that each repeat the one before.
const (
	maxExpanded      = 64 << 10
	maxSubstitutions = 1000
)

// A variable keeps the reason why its value is unknown, which matters only if an image depends on it.
type variable struct {
	value string
	err   error
}

type lookup func(name string) (v variable, set bool)

func nothing(string) (variable, bool) { return variable{}, false }

func environment(name string) (variable, bool) {
	value, set := os.LookupEnv(name)
	return variable{value: value}, set
}

// over prefers what l knows to the variables of a file.
func (l lookup) over(file map[string]variable) lookup {
	return func(name string) (variable, bool) {
		v, set := l(name)
		if !set {
			v, set = file[name]
		}
		return v, set
	}
}

// cutName splits s after the name of a variable.
func cutName(s string) (name, rest string) {
	rest = strings.TrimLeft(s, "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
	return s[:len(s)-len(rest)], rest
}

// interpolate follows Compose, except that an unset variable without a default is an error.
func interpolate(s string, env lookup) (string, error) {
	if strings.Count(s, "${") > maxSubstitutions {
		return "", fmt.Errorf("the value has more than %d variables", maxSubstitutions)
	}
	var out strings.Builder
	for {
		before, after, found := strings.Cut(s, "$")
		out.WriteString(before)
		if out.Len() > maxExpanded {
			return "", fmt.Errorf("the value expands to more than %d bytes", maxExpanded)
		}
		if !found {
			return out.String(), nil
		}
		expression, rest := cutName(after)
		if strings.HasPrefix(after, "{") {
			end := closingBrace(after)
			if end < 0 {
				return "", problem.Fail("a ${ is not closed")
			}
			expression = after[1:end]
			rest = after[end+1:]
		} else if expression == "" || expression[0] <= '9' {
			out.WriteByte('$')
			s = strings.TrimPrefix(after, "$")
			continue
		}
		value, err := substitute(expression, env)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		s = rest
	}
}

func closingBrace(s string) int {
	depth := 0
	for i, c := range s {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return -1
}

// substitute evaluates what stands between ${ and }.
func substitute(expression string, env lookup) (string, error) {
	name, modifier := cutName(expression)
	operation, emptyIsUnset := strings.CutPrefix(modifier, ":")
	if name == "" || modifier != "" && strings.IndexAny(operation, "-+?") != 0 {
		return "", fmt.Errorf("%q is not a substitution that Compose knows", "${"+expression+"}")
	}
	v, set := env(name)
	if v.err != nil {
		return "", v.err
	}
	set = set && (v.value != "" || !emptyIsUnset)
	switch alternative := strings.HasPrefix(operation, "+"); {
	case alternative && set, strings.HasPrefix(operation, "-") && !set:
		return interpolate(operation[1:], env)
	case !alternative && !set:
		return "", problem.Fail("the variable %s has no value", name).Hint("set it in the environment or in .env")
	}
	return v.value, nil
}
