package policy

import (
	"cmp"
	"strings"
	"unicode"
)

// compareDebian orders [EPOCH:]UPSTREAM[-REVISION] as dpkg does.
func compareDebian(a, b string) int {
	aEpoch, aUpstream, aRevision := splitDebian(a)
	bEpoch, bUpstream, bRevision := splitDebian(b)
	return cmp.Or(compareRuns(aEpoch, bEpoch), compareRuns(aUpstream, bUpstream), compareRuns(aRevision, bRevision))
}

func splitDebian(version string) (epoch, upstream, revision string) {
	upstream = version
	if before, after, found := strings.Cut(version, ":"); found {
		epoch = before
		upstream = after
	}
	if at := strings.LastIndex(upstream, "-"); at >= 0 {
		return epoch, upstream[:at], upstream[at+1:]
	}
	return epoch, upstream, ""
}

// compareRuns compares text and numbers in turn.
func compareRuns(a, b string) int {
	for a != "" || b != "" {
		aText, aNumber, aRest := cutRuns(a)
		bText, bNumber, bRest := cutRuns(b)
		for i := range max(len(aText), len(bText)) {
			if order := cmp.Compare(weight(aText, i), weight(bText, i)); order != 0 {
				return order
			}
		}
		if order := cmp.Or(cmp.Compare(len(aNumber), len(bNumber)), strings.Compare(aNumber, bNumber)); order != 0 {
			return order
		}
		a = aRest
		b = bRest
	}
	return 0
}

// cutRuns returns what comes before the first digit, and the number there without its leading zeros.
func cutRuns(s string) (text, number, rest string) {
	fromNumber := strings.TrimLeftFunc(s, func(r rune) bool { return !unicode.IsDigit(r) })
	rest = strings.TrimLeftFunc(fromNumber, unicode.IsDigit)
	return strings.TrimSuffix(s, fromNumber), strings.TrimLeft(strings.TrimSuffix(fromNumber, rest), "0"), rest
}

// weight puts a tilde before the end of the text, that before letters, and those before all else.
func weight(text string, i int) int {
	switch {
	case i >= len(text):
		return 0
	case text[i] == '~':
		return -1
	case unicode.IsLetter(rune(text[i])):
		return int(text[i])
	}
	return int(text[i]) + 256
}
