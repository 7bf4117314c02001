package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/provgate/provgate/internal/imagefile"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// An objection is why an object may not be admitted.
type objection struct {
	// told is for the caller, and logged for whoever runs the server.
	told, logged string
	refused      bool
}

func objectionOf(subject string, err error) objection {
	message := err.Error()
	if !problem.Refused(err) {
		message = fmt.Sprintf("could not check %.300s: %s", subject, strings.TrimPrefix(message, subject+": "))
	}
	message = fmt.Sprintf("%.1000s", message)
	told := strings.Join(append([]string{message}, problem.Hints(err)...), "; ")
	return objection{told: text.Line(told), logged: message, refused: problem.Refused(err)}
}

// decide gives the answer to one request. With pinning, it patches tags where it would otherwise refuse them.
func (h *Webhook) decide(ctx context.Context, asked *request, pinning bool, call Call) (*response, Outcome) {
	answer := &response{UID: asked.UID, Allowed: true}
	if pinning && h.auditOnly {
		return answer, Outcome{Decision: "admitted"}
	}
	patch, objections := h.examine(ctx, asked, call)
	// An audit pins nothing, so there a tag that passes is no news.
	if !pinning && !h.auditOnly {
		for _, pin := range patch {
			objections = append(objections, notPinned(pin.Value))
		}
	}
	if len(objections) > 0 {
		return answer, h.object(answer, asked, objections)
	}
	if !pinning || len(patch) == 0 {
		return answer, Outcome{Decision: "admitted"}
	}
	answer.Patch, _ = json.Marshal(patch) // plain values
	answer.PatchType = "JSONPatch"
	return answer, Outcome{Decision: "pinned"}
}

func notPinned(pinned string) objection {
	tagged, _, _ := strings.Cut(pinned, "@")
	return objectionOf(tagged, problem.Refuse("%s: it has no digest, and a tag can move before it is pulled", tagged).
		Hint("write %s, or have %s do that", pinned, PinPath))
}

// examine returns the pins for the tags that passed, and the objections to the images that did not.
func (h *Webhook) examine(ctx context.Context, asked *request, call Call) (patch []replacement, objections []objection) {
	images, err := asked.newImages()
	if err != nil {
		return nil, []objection{objectionOf("the object", err)}
	}
	if len(images) == 0 {
		return nil, nil
	}
	judge, err := h.judges.current(call)
	if err != nil {
		// The cause names this machine's files and the team's addresses.
		const unusable = "could not check any image: the trust repository cannot be used"
		return nil, []objection{{told: unusable, logged: unusable + ": " + err.Error()}}
	}
	verdicts := judgeEach(images, func(reference string) verdict { return judge.image(ctx, asked.Namespace, reference, call.Anonymous) })
	for i, image := range images {
		if verdicts[i].err != nil {
			objections = append(objections, verdicts[i].objection(image))
		} else if !strings.Contains(image.Reference, "@") {
			patch = append(patch, replacement{"replace", image.Pointer, image.Reference + "@" + string(verdicts[i].digest)})
		}
	}
	if len(patch) > 0 && asked.copiesItsOwner() {
		patch = nil
	}
	return patch, objections
}

// judgeEach takes a few images at a time, so that one request cannot use up its namespace's lookups.
func judgeEach(images []imagefile.PodImage, judge func(reference string) verdict) []verdict {
	verdicts := make([]verdict, len(images))
	turns := make(chan struct{}, requestPending)
	var checks sync.WaitGroup
	for i, image := range images {
		turns <- struct{}{}
		checks.Go(func() {
			verdicts[i] = judge(image.Reference)
			<-turns
		})
	}
	checks.Wait()
	return verdicts
}

func (v verdict) objection(image imagefile.PodImage) objection {
	o := objectionOf(image.Reference, v.err)
	if v.secret {
		// Even the difference between a refusal and a failure would tell which repositories there are.
		o.told = text.Line(image.Reference) + ": it did not pass, and only provgate's log says why; " +
			"a caller without a token must name a private image by its digest"
		o.refused = true
	}
	return o
}

// object writes the objections into the answer, as a denial or as an audit's warnings.
func (h *Webhook) object(answer *response, asked *request, objections []objection) Outcome {
	var told, logged []string
	refused := false
	for _, o := range objections {
		if !slices.Contains(told, o.told) {
			told = append(told, o.told)
			logged = append(logged, o.logged)
		}
		refused = refused || o.refused
	}
	message := strings.Join(told, "\n")
	reason := asked.String() + ": " + strings.Join(logged, "; ")
	if h.auditOnly {
		for _, line := range told {
			answer.Warnings = append(answer.Warnings, "provgate would deny this: "+line)
		}
		answer.AuditAnnotations = map[string]string{"would-deny": message}
		return Outcome{"audited", errors.New("admitted for the audit: " + reason)}
	}
	answer.Allowed = false
	if refused {
		answer.Status = &status{http.StatusForbidden, "Forbidden", message}
		return Outcome{"refused", errors.New("denied " + reason)}
	}
	answer.Status = &status{http.StatusServiceUnavailable, "ServiceUnavailable", message}
	return Outcome{"unchecked", errors.New("denied " + reason)}
}
