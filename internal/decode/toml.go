package decode

import (
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// TOML's library looks each key up among all that it has seen, and forgets only those of an array's earlier tables.
const (
	// MaxTOMLKeys is how many keys it may have to compare with each other. A long file may cost lookupsPerByte more.
	MaxTOMLKeys    = 25_000
	lookupsPerByte = 100
)

// TOML decodes a file, and returns the library's error for a mistake in it.
func TOML(data []byte, into any) error {
	var parser unstable.Parser
	cost := lookups{left: MaxTOMLKeys*MaxTOMLKeys/2 + lookupsPerByte*len(data), below: map[string]int{}}
	for parser.Reset(data); parser.NextExpression(); {
		if err := cost.addExpression(parser.Expression()); err != nil {
			return err
		}
	}
	if err := parser.Error(); err != nil && IsTooDeep(err) {
		return TooDeep()
	}
	return toml.Unmarshal(data, into)
}

// lookups is an upper bound on the library's comparisons.
type lookups struct {
	left int
	// known counts the keys that the library holds, and below those of them under each table at the top.
	known int
	below map[string]int
	top   string
}

func (l *lookups) addExpression(expression *unstable.Node) error {
	if expression.Kind != unstable.KeyValue {
		key := expression.Key()
		key.Next()
		l.top = "[" + string(key.Node().Data)
		if expression.Kind == unstable.ArrayTable && key.IsLast() {
			l.left -= l.known
			l.known -= max(l.below[l.top]-1, 0)
			if l.below[l.top] > 0 {
				l.below[l.top] = 1
				return l.check()
			}
		}
	}
	before := l.known
	err := l.addKey(expression, 0)
	l.below[l.top] += l.known - before
	return err
}

// addKey counts a header, or a key with its value. The library searches from the key numbered since.
func (l *lookups) addKey(node *unstable.Node, since int) error {
	parts := 0
	for key := node.Key(); key.Next(); {
		parts++
	}
	if parts > MaxNesting {
		return TooDeep()
	}
	l.left -= parts * (l.known - since)
	l.known += parts
	if node.Kind == unstable.KeyValue {
		if err := l.addValue(node.Value()); err != nil {
			return err
		}
	}
	return l.check()
}

func (l *lookups) addValue(value *unstable.Node) (err error) {
	since := l.known
	for items := value.Children(); err == nil && items.Next(); {
		switch item := items.Node(); item.Kind {
		case unstable.KeyValue:
			err = l.addKey(item, since)
		case unstable.Array, unstable.InlineTable:
			l.known++
			err = l.addValue(item)
		}
	}
	return err
}

func (l *lookups) check() error {
	if l.left < 0 {
		return overLimit("its tables hold more keys than can be read in good time, some %d", MaxTOMLKeys)
	}
	return nil
}
