package npm

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestLayoutUsesAParsedLockfileOnlyForTheSameBytes(t *testing.T) {
	// With this many keys, decoding rearranges the mapping.
	approved := "lockfileVersion: '9.0'\npackages:\n"
	for i := range 100 {
		approved += fmt.Sprintf("  left@1.0.%d: {resolution: {integrity: one}}\n", i)
	}
	for _, laidOut := range []string{approved, strings.ReplaceAll(approved, "one", "two")} {
		lastPnpm.Store(nil)
		want, _, err := readPnpmV9([]byte(laidOut))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := managers[pnpmLock].parseLock([]byte(approved)); err != nil || lastPnpm.Load() == nil {
			t.Fatalf("nothing was kept: %v", err)
		}
		if got, _, err := readPnpmV9([]byte(laidOut)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("the layout does not go by the bytes that it was given: %v", err)
		}
	}
}
