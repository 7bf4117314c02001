package ecosystem

import (
	"slices"
	"strconv"
	"strings"
)

// VersionNumbers returns the numbers at the start of a version: 1, 2 and 3 for 1.2.3-rc4.
func VersionNumbers(version string) (numbers []int) {
	rest := strings.TrimLeft(version, "0123456789.")
	for part := range strings.SplitSeq(strings.TrimSuffix(version, rest), ".") {
		if number, err := strconv.Atoi(part); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// IsPlainVersion reports whether text is nothing but numbers with dots between them.
func IsPlainVersion(text string) bool {
	return strings.Trim(text, "0123456789.") == "" && len(VersionNumbers(text)) == strings.Count(text, ".")+1
}

// leading returns a version's first numbers. Those that it leaves out are zero.
func leading(version string, count int) []int {
	numbers := make([]int, count)
	copy(numbers, VersionNumbers(version))
	return numbers
}

// CompareNumbers orders two versions by their numbers alone.
func CompareNumbers(a, b string) int { return slices.Compare(leading(a, 4), leading(b, 4)) }

func compareReleases(a, b RuntimeRelease) int { return CompareNumbers(a.Version, b.Version) }

// RangeWish returns the wish for a range. The version that it would have installed has line numbers.
func RangeWish(file, text string, line int, allows func(version string) bool) RuntimeWish {
	wish := RuntimeWish{File: file, Text: text, Allows: func(r RuntimeRelease) bool { return allows(r.Version) }}
	const enough = 80 // each bound is tried against the whole text
	start := text[:min(len(text), enough)]
	for _, bound := range strings.FieldsFunc(start, func(r rune) bool { return !strings.ContainsRune("0123456789.", r) }) {
		// The newest release of the bound's own line may fit, or only the bound, or a line beside it.
		for _, step := range []int{0, 1, -1} {
			numbers := leading(bound, line)
			numbers[line-1] += step
			if series := joinNumbers(numbers); allows(series + strings.Repeat(".99", max(3-line, 0))) {
				wish.Install = series
				return wish
			}
			if exact := joinNumbers(leading(bound, 3)); allows(exact) {
				wish.Install = exact
				return wish
			}
		}
	}
	return wish
}

func joinNumbers(numbers []int) string {
	var parts []string
	for _, number := range numbers {
		parts = append(parts, strconv.Itoa(number))
	}
	return strings.Join(parts, ".")
}
