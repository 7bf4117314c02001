package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Where several blocks match one package or image, their order can decide which
// applies. The facts in this file say which block wins, so that Compare sees a
// policy whose blocks were only moved.

// describeAges follows JudgeAge: a package block overrides the earlier ones, and they all override a source.
func (p *Policy) describeAges(f facts) {
	usual := p.Approval.MinAge
	f.minAge("min_age", usual, 0)
	rules := ageRules(p.packages)
	for i, rule := range rules {
		f.minAge("min_age for "+rule.pattern.String(), *rule.minAge, usual)
		for _, earlier := range rules[:i] {
			if *rule.minAge != *earlier.minAge && rule.pattern.overlaps(earlier.pattern) {
				f.overrides(rule, earlier.pattern.String(), *earlier.minAge)
			}
		}
	}
	for _, source := range p.Sources {
		if source.minAge == nil {
			continue
		}
		for _, owned := range source.Owns {
			names := fmt.Sprintf("%s names %s", source.Ecosystem, owned)
			f.minAge("min_age for "+names, *source.minAge, usual)
			for _, rule := range rules {
				if rule.pattern.Ecosystem == source.Ecosystem && namesOverlap(source.Ecosystem, rule.pattern.Name, owned) {
					f.overrides(rule, names, *source.minAge)
				}
			}
		}
	}
}

// ageRules returns the package blocks that set an age, in order. Of those with the same pattern, only the last counts.
func ageRules(all []packageRule) (rules []packageRule) {
	seen := map[Pattern]bool{}
	for _, rule := range slices.Backward(all) {
		if rule.minAge != nil && !seen[rule.pattern] {
			seen[rule.pattern] = true
			rules = append(rules, rule)
		}
	}
	slices.Reverse(rules)
	return rules
}

func (f facts) overrides(rule packageRule, other string, otherAge time.Duration) {
	switch {
	case *rule.minAge < otherAge:
		f.permit("min_age for %s overrides the longer one for %s", rule.pattern, other)
	case *rule.minAge > otherAge:
		f.restrict("min_age for %s overrides the shorter one for %s", rule.pattern, other)
	}
}

// describeSourceTies follows Owner: of two patterns that are equally specific, the first wins.
func describeSourceTies(f facts, sources []Source) {
	for i, first := range sources {
		for _, later := range sources[i+1:] {
			if first.Ecosystem == later.Ecosystem {
				first.describeTies(f, later)
			}
		}
	}
}

func (s Source) describeTies(f facts, later Source) {
	for _, wins := range s.Owns {
		for _, loses := range later.Owns {
			if specificity(wins) == specificity(loses) && namesOverlap(s.Ecosystem, wins, loses) {
				f.permit("%s names %s take precedence over %s", s.Ecosystem, wins, loses)
			}
		}
	}
}

// describeImageTies follows Image, in which the first wins too.
func describeImageTies(f facts, images []Image) {
	for i, wins := range images {
		for _, loses := range images[i+1:] {
			tied := specificity(wins.String()) == specificity(loses.String())
			if tied && globsOverlap(wins.Host, loses.Host) && globsOverlap(wins.Path, loses.Path) {
				f.permit("the image block %s takes precedence over %s", wins, loses)
			}
		}
	}
}

// overlaps reports whether one package may be named by both patterns. Any two ranges of versions are taken to meet.
func (p Pattern) overlaps(other Pattern) bool {
	if p.Ecosystem != other.Ecosystem || p.Address != other.Address || !namesOverlap(p.Ecosystem, p.Name, other.Name) {
		return false
	}
	switch {
	case p.hasOneVersion():
		return other.coversVersion(p.Version)
	case other.hasOneVersion():
		return p.coversVersion(other.Version)
	}
	return true
}

func (p Pattern) hasOneVersion() bool {
	return p.Version != "" && !p.isRange() && !strings.Contains(p.Version, "*")
}

func namesOverlap(ecosystem, a, b string) bool {
	return globsOverlap(foldName(ecosystem, a), foldName(ecosystem, b))
}

// globsOverlap reports whether some text matches both patterns.
func globsOverlap(a, b string) bool {
	if !strings.Contains(a, "*") {
		return Glob(b, a)
	}
	if !strings.Contains(b, "*") {
		return Glob(a, b)
	}
	// Each one's stars can take up the other's middle, so only the ends must agree.
	startA, endA := ends(a)
	startB, endB := ends(b)
	startsAgree := strings.HasPrefix(startA, startB) || strings.HasPrefix(startB, startA)
	endsAgree := strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA)
	return startsAgree && endsAgree
}

// ends returns what stands before a pattern's first star, and after its last.
func ends(pattern string) (start, end string) {
	parts := strings.Split(pattern, "*")
	return parts[0], parts[len(parts)-1]
}
