package npm

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
)

// A member is one key of a JSON object whose order matters.
type member struct {
	name  string
	value jsontext.Value
}

// eachMember calls visit with dec at the value of each key of an object. visit must consume that value.
func eachMember(dec *jsontext.Decoder, visit func(name string) error) error {
	open, err := dec.ReadToken()
	if err != nil {
		return err
	}
	if open.Kind() != '{' {
		return errors.New("expected a JSON object")
	}
	for dec.PeekKind() != '}' {
		name, err := dec.ReadToken()
		if err != nil {
			return err
		}
		if err := visit(name.String()); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}

func membersOf(object jsontext.Value) (members []member, err error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), ecosystem.Lenient)
	err = eachMember(dec, func(name string) error {
		value, err := dec.ReadValue()
		members = append(members, member{name, value.Clone()})
		return err
	})
	return members, err
}

func objectOf(members []member) jsontext.Value {
	object := []byte{'{'}
	for i, m := range members {
		if i > 0 {
			object = append(object, ',')
		}
		object, _ = jsontext.AppendQuote(object, m.name) // bad UTF-8 is replaced
		object = append(append(object, ':'), m.value...)
	}
	return append(object, '}')
}

// amend returns an object with keys set, or removed where the value is nil. The other keys keep their order.
func amend(object jsontext.Value, changes map[string]any) (jsontext.Value, error) {
	members, err := membersOf(object)
	if err != nil {
		return nil, err
	}
	kept := slices.DeleteFunc(members, func(m member) bool {
		_, changed := changes[m.name]
		return changed
	})
	added, err := ecosystem.EncodePlan(changes)
	if err != nil {
		return nil, err
	}
	if members, err = membersOf(added); err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.value.Kind() != 'n' {
			kept = append(kept, m)
		}
	}
	return objectOf(kept), nil
}
