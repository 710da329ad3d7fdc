package faults

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/minion"
	"github.com/saltwire/saltwire/payload"
	"github.com/saltwire/saltwire/salttest"
)

// goValues makes types, and values of them.
type goValues struct{ *rand.Rand }

func (g goValues) pick(samples ...any) reflect.Type {
	return reflect.TypeOf(samples[g.IntN(len(samples))])
}

func (g goValues) anyType(depth int) reflect.Type {
	switch g.IntN(5) * min(depth, 1) {
	case 1:
		return reflect.SliceOf(g.anyType(depth - 1))
	case 2:
		return reflect.MapOf(g.pick("", 0, uint8(0), true, netip.Addr{}, time.Duration(0)), g.anyType(depth-1))
	case 3:
		return reflect.ArrayOf(g.IntN(3), g.anyType(depth-1))
	case 4:
		return []reflect.Type{g.structType(depth - 1), reflect.PointerTo(g.structType(depth - 1))}[g.IntN(2)]
	}
	return g.pick("", false, 0, int8(0), int64(0), uint8(0), uint32(0), uint64(0), float32(0), 0.0, []byte{}, time.Duration(0), time.Time{}, netip.Addr{})
}

func (g goValues) structType(depth int) reflect.Type {
	names := []string{"Name", "DryRun", "HTTPPort", "UserIDs", "Pillar", "IPv4", "X9"}
	var fields []reflect.StructField
	for _, i := range g.Perm(len(names))[:1+g.IntN(5)] {
		tag := []string{"", "", `json:"Field%d"`, `msgpack:"a-%d"`, `json:"z%d,omitzero"`}[g.IntN(5)]
		if tag != "" {
			tag = fmt.Sprintf(tag, i)
		}
		fields = append(fields, reflect.StructField{Name: names[i], Type: g.anyType(depth), Tag: reflect.StructTag(tag)})
	}
	return reflect.StructOf(fields)
}

func (g goValues) text() string {
	return []string{"", "web1", "a=b", "10", "yes", "null", "é😀", "\xff\x00", "line\n"}[g.IntN(9)]
}

func (g goValues) fill(v reflect.Value) {
	if g.IntN(8) == 0 {
		return
	}
	bits := g.Uint64() >> g.IntN(64)
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = time.UnixMicro(g.Int64N(1 << 52)).UTC()
	case *time.Duration:
		*p = time.Duration(g.Int64N(1<<52) >> g.IntN(52) * int64(1-2*g.IntN(2)))
	case *netip.Addr:
		*p = netip.AddrFrom4([4]byte{10, byte(bits), 0, 65})
	case *string:
		*p = g.text()
	case *bool:
		*p = true
	default:
		g.fillKind(v, bits)
	}
}

func (g goValues) fillKind(v reflect.Value, bits uint64) {
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(bits) * int64(1-2*g.IntN(2)))
	case v.CanUint():
		v.SetUint(bits)
	case v.CanFloat():
		v.SetFloat(g.NormFloat64() * math.Pow(10, float64(g.IntN(40)-20)))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		g.fill(v.Elem())
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			g.fill(field)
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range g.IntN(4) {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			g.fill(key)
			g.fill(value)
			v.SetMapIndex(key, value)
		}
	default:
		if n := g.IntN(4); kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for _, item := range v.Seq2() {
			g.fill(item)
		}
	}
}

// The minion decodes each value into its type and returns that, so it is encoded and decoded twice.
func TestGeneratedGoValuesComeBackEqual(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		g, fleet := goValues{rand.New(rand.NewPCG(15, 3))}, salttest.New(t)
		m, err := minion.New(fleet.MinionConfig("web1"))
		if err != nil {
			t.Fatal(err)
		}
		types := make(chan reflect.Type, 1)
		minion.Handle(m, "app.echo", func(_ context.Context, a struct {
			All payload.Raw `salt:"kwargs"`
		},
		) (any, error) {
			value := reflect.New(<-types).Interface()
			return value, a.All.Decode(value)
		})
		go m.Run(t.Context()) //nolint:errcheck // it ends with the test
		if err := fleet.Client.WaitFor(t.Context(), "web1"); err != nil {
			t.Fatal(err)
		}
		for i := range 1000 {
			sent := reflect.New(g.structType(3))
			g.fill(sent.Elem())
			types <- sent.Type().Elem()
			request := job.Request{Target: target.List("web1"), Fun: "app.echo", Kwargs: sent.Interface(), JID: fmt.Sprint("job", i)}
			run, err := fleet.Client.Start(t.Context(), request)
			if err != nil {
				t.Fatal(err)
			}
			values, err := client.Collect[payload.Raw](t.Context(), run)
			back := reflect.New(sent.Type().Elem())
			if err != nil || values["web1"].Decode(back.Interface()) != nil || !reflect.DeepEqual(back.Interface(), sent.Interface()) {
				t.Fatalf("%#v\ncame back as %s, %v", sent.Elem(), values["web1"], err)
			}
			if _, err := fleet.Client.Publish(t.Context(), request); err != nil {
				t.Fatalf("the same request under its jid: %v", err)
			}
		}
	})
}
