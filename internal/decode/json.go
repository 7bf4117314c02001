package decode

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// CountMembers counts the members of the named objects at the top of a JSON document, and of objects by the same names in those
// members. It builds nothing, and stops at a mistake or once it is past most.
func CountMembers(data []byte, most int, names ...string) int {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	c := counter{decoder: decoder, names: names, most: most}
	c.eachMember(c.search)
	return c.count
}

type counter struct {
	decoder     *jsontext.Decoder
	names       []string
	count, most int
	stopped     bool
}

// eachMember consumes a value. If that is an object, visit consumes the value of each member.
func (c *counter) eachMember(visit func(name []byte)) {
	if c.decoder.PeekKind() != '{' {
		c.note(c.decoder.SkipValue())
		return
	}
	_, err := c.decoder.ReadToken()
	for c.note(err); !c.stopped && c.decoder.PeekKind() != '}'; {
		name, err := c.decoder.ReadValue()
		c.note(err)
		if err == nil {
			visit(name[1 : len(name)-1])
		}
	}
	_, err = c.decoder.ReadToken()
	c.note(err)
}

func (c *counter) note(err error) { c.stopped = c.stopped || err != nil || c.count > c.most }

func (c *counter) search(name []byte) {
	if !slices.Contains(c.names, string(name)) {
		c.note(c.decoder.SkipValue())
		return
	}
	c.eachMember(func([]byte) {
		c.count++
		c.eachMember(c.search)
	})
}
