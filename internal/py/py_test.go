package py_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/saltwire/saltwire/internal/py"
	"github.com/saltwire/saltwire/payload"
)

func ExampleTry() {
	d := py.NewDict("ports", py.NewList(int64(80)))
	fmt.Println(py.Try(func() {
		py.CallMethod(d.Get("ports"), "append", 4.5)
		fmt.Println(py.Repr(d))
		py.Binary("+", d, "a")
	}))
	// Output:
	// {'ports': [80, 4.5]}
	// TypeError: '+' is not supported between 'dict' and 'str'
}

func TestOnlyPythonsOwnExceptionsAreCaught(t *testing.T) {
	for _, e := range []*py.Error{py.Decline("x"), py.Exceed("x"), py.Interrupt(errors.New("x")), py.Raise(py.KeyError, "x")} {
		if err := py.Try(func() { py.Catch(func() { panic(e) }, py.TypeError, "") }); !errors.Is(err, e) {
			t.Errorf("%v was caught", e)
		}
	}
}

func TestAWalkOverSharedPartsEnds(t *testing.T) {
	var a, b py.Value = "x", "x"
	for range 99 {
		a, b = py.NewList(a, a), py.NewList(b, b)
	}
	if err := py.Try(func() { py.Equal(a, b) }); err == nil || !strings.Contains(err.Error(), "parts") {
		t.Errorf("got %v", err)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a": [1e3, -0, NaN, "\ud83d\ude00\n"], "b": 99999999999999999999}`)
	f.Fuzz(func(t *testing.T, text string) {
		var v py.Value
		if py.Try(func() { v = py.LoadJSON(strings.ToValidUTF8(text, "")) }) != nil {
			return
		}
		if again := py.LoadJSON(py.JSON{ASCII: len(text)%2 == 0}.Dump(v)); !py.Same(v, again) {
			t.Errorf("%s came back as %s", py.Repr(v), py.Repr(again))
		}
	})
}

func FuzzFormat(f *testing.F) {
	f.Add("%(a)-5.2s %% {0!r:^{1}} {a:+,.2f}")
	f.Fuzz(func(_ *testing.T, format string) {
		format = strings.ToValidUTF8(format, "")
		named := py.NewDict("a", 1.5)
		_ = py.Try(func() { py.Binary("%", format, named) })
		_ = py.Try(func() { py.Binary("%", format, py.NewTuple(int64(-3), "é")) })
		_ = py.Try(func() { py.Format(format, py.Args{Pos: []py.Value{"é", int64(7)}, Named: named}, noAccess{}) })
	})
}

type noAccess struct{}

func (noAccess) Attr(v py.Value, _ string) py.Value { return v }
func (noAccess) Item(v, _ py.Value) py.Value        { return v }

func FuzzWire(f *testing.F) {
	f.Add([]byte("\x83\x90\x01\xa1a\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xc0\xd4\x4e\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		raw, err := payload.Parse(data)
		if err != nil {
			return
		}
		once := py.ToRaw(py.FromRaw(raw))
		if twice := py.ToRaw(py.DeepCopy(py.FromRaw(once))); !bytes.Equal(once, twice) {
			t.Errorf("%x became %x", []byte(once), []byte(twice))
		}
	})
}
