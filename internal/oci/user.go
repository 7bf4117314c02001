package oci

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/problem"
)

// account returns the fields of the line in /etc/passwd or /etc/group that has a name or number. A number needs none.
func account(file []byte, wanted string) (fields []string, id uint32, err error) {
	for line := range strings.Lines(string(file)) {
		candidate := strings.Split(strings.TrimSpace(line), ":")
		if len(candidate) >= 4 && (candidate[0] == wanted || candidate[2] == wanted) {
			fields = candidate
			wanted = candidate[2]
			break
		}
	}
	if wanted == "root" {
		wanted = "0"
	}
	number, err := strconv.ParseUint(wanted, 10, 31)
	if err != nil {
		return nil, 0, problem.Fail("the image runs as %q, whom its /etc does not know", wanted)
	}
	return fields, uint32(number), nil
}

// become reads the image's USER[:GROUP] as Docker does, and returns an /etc/passwd that knows that user.
func (r *Runtime) become(root *node, who string) (passwd []byte, err error) {
	user, group, _ := strings.Cut(who, ":")
	passwd = root.read("/etc/passwd")
	fields, uid, err := account(passwd, cmp.Or(user, "0"))
	if err != nil {
		return nil, err
	}
	if fields == nil {
		fields = []string{"user", "x", fmt.Sprint(uid), "0", "", "/", "/bin/sh"}
		passwd = bytes.TrimLeft(fmt.Appendf(bytes.TrimSpace(passwd), "\n%s\n", strings.Join(fields, ":")), "\n")
	}
	r.User = fields[0]
	r.UID = uid
	_, r.GID, err = account(root.read("/etc/group"), cmp.Or(group, fields[3]))
	return passwd, err
}
