package pypi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"deps.dev/util/semver"
)

// An environment is what PEP 508's markers are about.
type environment struct {
	values         map[string]string
	extras, groups []string
}

var markerNames = strings.Fields(`python_version python_full_version os_name sys_platform platform_release platform_system platform_version
	platform_machine platform_python_implementation implementation_name implementation_version extra extras dependency_groups`)

// maxMarkerDepth is far beyond any real marker.
const maxMarkerDepth = 100

// holds evaluates a marker. An empty one always holds.
func (e environment) holds(marker string) (bool, error) {
	if strings.TrimSpace(marker) == "" {
		return true, nil
	}
	p := &markerParser{environment: e, rest: marker}
	holds := p.either(0)
	if p.tooDeep {
		return false, fmt.Errorf("the marker %.60q… is nested more than %d deep, which is the limit", marker, maxMarkerDepth)
	}
	if p.failed || p.next() != "" {
		return false, fmt.Errorf("%q is not a marker", marker)
	}
	return holds, nil
}

type markerParser struct {
	environment
	rest            string
	failed, tooDeep bool
}

func (p *markerParser) next() (token string) {
	p.rest = strings.TrimLeft(p.rest, " \t\r\n")
	end := 0
	switch {
	case p.rest == "":
	case p.rest[0] == '(' || p.rest[0] == ')':
		end = 1
	case p.rest[0] == '"' || p.rest[0] == '\'':
		end = 2 + strings.IndexByte(p.rest[1:], p.rest[0])
		p.failed = p.failed || end == 1
	case strings.ContainsRune("<>=!~", rune(p.rest[0])):
		end = len(p.rest) - len(strings.TrimLeft(p.rest, "<>=!~"))
	default:
		if end = strings.IndexAny(p.rest, " \t\r\n()<>=!~\"'"); end < 0 {
			end = len(p.rest)
		}
	}
	token = p.rest[:end]
	p.rest = p.rest[end:]
	return token
}

func (p *markerParser) take(token string) bool {
	before := p.rest
	if p.next() == token {
		return true
	}
	p.rest = before
	return false
}

func (p *markerParser) either(depth int) bool {
	holds := p.both(depth)
	for p.take("or") {
		holds = p.both(depth) || holds
	}
	return holds
}

func (p *markerParser) both(depth int) bool {
	holds := p.comparison(depth)
	for p.take("and") {
		holds = p.comparison(depth) && holds
	}
	return holds
}

func (p *markerParser) comparison(depth int) bool {
	if p.take("(") {
		if depth == maxMarkerDepth {
			p.tooDeep = true
			p.rest = ""
			return false
		}
		holds := p.either(depth + 1)
		p.failed = !p.take(")") || p.failed
		return holds
	}
	leftName, left := p.operand()
	operator := p.next()
	if operator == "not" && p.take("in") {
		operator = "not in"
	}
	rightName, right := p.operand()
	switch {
	case !slices.Contains([]string{"in", "not in", "==", "!=", "<", "<=", ">", ">=", "~=", "==="}, operator):
		p.failed = true
		return false
	case leftName == "extra" || rightName == "extra" || rightName == "extras":
		return slices.Contains(p.extras, normalize(left+right)) == (operator == "==" || operator == "in")
	case rightName == "dependency_groups":
		return slices.Contains(p.groups, normalize(left)) == (operator == "in")
	case strings.HasSuffix(operator, "in"):
		return strings.Contains(right, left) == (operator == "in")
	}
	if _, err := semver.PyPI.Parse(left); err == nil && strings.HasSuffix(leftName+rightName, "version") && operator != "===" {
		return satisfies(left, operator+right)
	}
	order := []string{"<", "=", ">"}[1+strings.Compare(left, right)]
	return strings.Contains(operator, order) != (operator == "!=")
}

func (p *markerParser) operand() (name, value string) {
	token := p.next()
	if len(token) >= 2 && (token[0] == '"' || token[0] == '\'') {
		return "", token[1 : len(token)-1]
	}
	if name = strings.ReplaceAll(token, ".", "_"); name == "python_implementation" {
		name = "platform_python_implementation"
	}
	p.failed = p.failed || !slices.Contains(markerNames, name)
	return name, p.values[name]
}

// satisfies reads PEP 440's specifiers and Poetry's additions to them. One that it cannot read excludes nothing, as in pip.
func satisfies(version, specifiers string) bool {
	parsed, err := semver.PyPI.Parse(version)
	if err != nil {
		return true
	}
	return slices.ContainsFunc(strings.Split(specifiers, "||"), func(alternative string) bool {
		for specifier := range strings.SplitSeq(alternative, ",") {
			constraint, err := semver.PyPI.ParseConstraint(fromPoetry(strings.TrimSpace(specifier)))
			if err == nil && !constraint.MatchVersionPrerelease(parsed) {
				return false
			}
		}
		return true
	})
}

func fromPoetry(specifier string) string {
	switch bare := strings.TrimLeft(specifier, "^~"); {
	case specifier == "" || specifier == "*":
		return ">=0.dev0"
	case specifier[0] >= '0' && specifier[0] <= '9':
		return "==" + specifier
	case bare == specifier || strings.HasPrefix(specifier, "~="):
		return specifier
	default:
		parts := strings.Split(bare, ".")
		bumped := min(1, len(parts)-1)
		if specifier[0] == '^' {
			for bumped = 0; bumped < len(parts)-1 && parts[bumped] == "0"; {
				bumped++
			}
		}
		number, _ := strconv.Atoi(parts[bumped]) // what is no number gives a bound that is not read
		return ">=" + bare + ",<" + strings.Join(append(parts[:bumped:bumped], strconv.Itoa(number+1)), ".")
	}
}
