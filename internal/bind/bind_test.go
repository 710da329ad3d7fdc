package bind_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/bind"
	"github.com/saltwire/saltwire/job"
)

type strict struct {
	Name   string `json:"name" salt:"required"`
	DryRun bool
}

type open struct {
	First  int
	Rest   []int `salt:"args"`
	Late   int
	Others map[string]int `salt:"kwargs"`
}

type preset struct {
	HTTPPort int    `default:"80"`
	Env      string `default:"base"`
}

type timed struct {
	Wait time.Duration `default:"5s"`
	Host netip.Addr
}

func TestArgumentsBindAsInPython(t *testing.T) {
	for _, c := range []struct {
		into        any
		words, want string
	}{
		{&strict{}, "a dry_run=yes", "&{a true}"},
		{&strict{DryRun: true}, "name=123", "&{123 true}"},
		{&strict{}, "dry_run=yes", "missing the required argument 'name'"},
		{&strict{}, "a name=b", "got multiple values for argument 'name'"},
		{&strict{}, "a yes c", "takes 2 positional arguments but 3 were given"},
		{&strict{}, "a x=1 y=2", "unknown keyword arguments: x, y"},
		{&strict{}, "a [1]", "argument 'dry_run'"},
		{&preset{}, "", "&{80 base}"},
		{&preset{}, "env=dev", "&{80 dev}"},
		{&preset{}, "http_port=x", "argument 'http_port'"},
		{&timed{}, "", "&{5s invalid IP}"},
		{&timed{}, "30 10.0.0.65", "&{30s 10.0.0.65}"},
		{&timed{}, "wait=1m30s", "&{1m30s"},
		{&timed{}, "wait='0.5'", "&{500ms"},
		{&timed{}, "soon", "argument 'wait'"},
		{&open{}, "1 2 3 late=4 x=5", "&{1 [2 3] 4 map[x:5]}"},
	} {
		args, kwargs := job.ParseWords(strings.Fields(c.words))
		call, _ := job.NewCall("f", args, kwargs)
		signature, err := bind.Of(reflect.TypeOf(c.into).Elem())
		if err != nil {
			t.Fatal(err)
		}
		positional, keywords := call.Split()
		err = signature.Bind(c.into, positional, keywords)
		got := fmt.Sprint(c.into)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: %s, want %s", c.words, got, c.want)
		}
	}
}

func TestTextsAreReadAsWordsOnlyWhereTheyDoNotFit(t *testing.T) {
	type mixed struct {
		Count *int
		Ratio float64
		Force bool
		Names []string
		Label string
		Any   any
	}
	for _, c := range []struct {
		into   any
		args   []any
		kwargs map[string]any
		want   string
	}{
		{&open{}, []any{"1", "2", 3}, map[string]any{"late": "4", "x": "5"}, `{"First":1,"Rest":[2,3],"Late":4,"Others":{"x":5}}`},
		{&mixed{}, []any{"3", "0.5", "True", "[a, b]", "007", "3"}, nil, `{"Count":3,"Ratio":0.5,"Force":true,"Names":["a","b"],"Label":"007","Any":"3"}`},
		{&open{}, []any{"3.5"}, nil, "argument 'first'"},
		{&open{}, []any{"null"}, nil, "argument 'first'"},
		{&open{}, []any{""}, nil, "argument 'first'"},
	} {
		call, _ := job.NewCall("f", c.args, c.kwargs)
		signature, _ := bind.Of(reflect.TypeOf(c.into).Elem())
		positional, keywords := call.Split()
		err := signature.Bind(c.into, positional, keywords)
		got, _ := json.Marshal(c.into)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.HasPrefix(string(got), c.want) {
			t.Errorf("%q: %s, want %s", c.args, got, c.want)
		}
	}
}
