package sigstore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/provgate/provgate/internal/problem"
)

// The tests carry their own executable, which then answers with standIn.
func TestMain(m *testing.M) {
	if os.Args[0] != programName {
		os.Exit(m.Run())
	}
	Link(standIn)
	if Serve() != nil {
		os.Exit(1)
	}
}

func standIn(q Question) Answer {
	passed := Answer{Verdict: Passed}
	switch q.Task {
	case "hash":
		content, _ := io.ReadAll(q.Content)
		passed.Reason = fmt.Sprintf("%s %x", q.Signed, sha256.Sum256(content))
	case "describe":
		self, _ := os.Readlink("/proc/self/exe")
		passed.Reason = fmt.Sprint(self, os.Environ())
	case "pid":
		passed.Reason = fmt.Sprint(os.Getpid())
	case "exit":
		os.Exit(0)
	case "panic":
		panic("a bad signature")
	case "stall":
		time.Sleep(2 * time.Second)
	}
	return passed
}

func carry(t *testing.T, executable string) *child {
	c := &child{executable: executable}
	before := answerer
	answerer = c.ask
	t.Cleanup(func() {
		answerer = before
		if c.control != nil {
			c.control.Close()
		}
	})
	return c
}

func carrySelf(t *testing.T) *child {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	return carry(t, string(self))
}

func mustPass(t *testing.T, q Question) (reason string) {
	t.Helper()
	answer, err := Ask(t.Context(), q)
	if err != nil || answer.Verdict != Passed {
		t.Errorf("%s: %+v, %v", q.Task, answer, err)
	}
	return answer.Reason
}

func mustGoUnanswered(t *testing.T, q Question, why string) error {
	t.Helper()
	answer, err := Ask(t.Context(), q)
	if !errors.Is(err, ErrUnanswered) || problem.Refused(err) || !strings.Contains(err.Error(), why) || answer.Verdict != "" {
		t.Fatalf("want %q, got %+v, %v", why, answer, err)
	}
	return err
}

func TestConcurrentQuestionsGetTheirOwnAnswers(t *testing.T) {
	carrySelf(t)
	var asking sync.WaitGroup
	for i := range 64 {
		asking.Go(func() {
			name := fmt.Sprint(i)
			content := strings.Repeat(name+"\n", i*5000)
			got := mustPass(t, Question{Task: "hash", Signed: []byte(name), Content: strings.NewReader(content)})
			if want := fmt.Sprintf("%s %x", name, sha256.Sum256([]byte(content))); got != want {
				t.Errorf("want %s, got %s", want, got)
			}
		})
	}
	asking.Wait()
	// An answer that needs none of the content still arrives.
	mustPass(t, Question{Content: strings.NewReader(strings.Repeat("x", 4<<20))})
}

func TestCarriedProgramHasNoPathAndNoVariables(t *testing.T) {
	t.Setenv("PROVGATE_TOKEN", "secret")
	carrySelf(t)
	if got := mustPass(t, Question{Task: "describe"}); got != "/memfd:provgate-sigstore (deleted)[]" {
		t.Fatal(got)
	}
}

func TestQuestionThatGetsNoAnswerFails(t *testing.T) {
	t.Run("no libraries", func(t *testing.T) { mustGoUnanswered(t, Question{}, "built without") })
	t.Run("no start", func(t *testing.T) {
		carry(t, "not a program")
		if err := mustGoUnanswered(t, Question{}, "cannot start provgate-sigstore"); len(problem.Hints(err)) != 1 {
			t.Fatalf("no hint: %v", err)
		}
	})
	t.Run("an exit", func(t *testing.T) {
		carrySelf(t)
		mustGoUnanswered(t, Question{Task: "exit"}, "gave no answer")
	})
	t.Run("half of the content", func(t *testing.T) {
		carrySelf(t)
		content := io.MultiReader(strings.NewReader("what was signed"), iotest.ErrReader(errors.New("a bad disk")))
		mustGoUnanswered(t, Question{Task: "hash", Content: content}, "a bad disk")
	})
}

func TestOneQuestionCannotEndTheOthers(t *testing.T) {
	carrySelf(t)
	first := mustPass(t, Question{Task: "pid"})
	if answer, err := Ask(t.Context(), Question{Task: "panic"}); err != nil || answer.Verdict != Failed {
		t.Fatalf("%+v, %v", answer, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Ask(ctx, Question{Task: "stall"}); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if again := mustPass(t, Question{Task: "pid"}); again != first {
		t.Fatalf("process %s became %s", first, again)
	}
}

func TestIdleProgramEndsAndIsStartedAgain(t *testing.T) {
	c := carrySelf(t)
	first := mustPass(t, Question{Task: "pid"})
	c.timer.Reset(0)
	for tries := 0; ; tries++ {
		if _, err := os.Stat("/proc/" + first); err != nil {
			break
		} else if tries == 6000 {
			t.Fatal("it is still there")
		}
		time.Sleep(10 * time.Millisecond)
	}
	mustPass(t, Question{})
}
