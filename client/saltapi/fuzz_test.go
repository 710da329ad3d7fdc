package saltapi

import (
	"bufio"
	"bytes"
	"log/slog"
	"net/http"
	"slices"
	"testing"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/payload"
)

func FuzzBody(f *testing.F) {
	types := []string{typeJSON, typeYAML, typeForm, "text/plain"}
	f.Add(uint8(0), []byte(`[{"client":"local_batch","tgt":"*","fun":["a","b"],"arg":[[1],2],"token":"00","batch":"5%"}]`))
	f.Add(uint8(1), []byte("client: runner\r\nfun: a.b\r\narg: [k=1, {__kwarg__: true, x: 1}]\r\neauth: e\r\n"))
	f.Add(uint8(2), []byte("client=local&tgt=a&fun=b&arg=1&kwarg=%7Ba%3A+1%7D&token=1&timeout=1e3"))
	h := new(Handler)
	h.rules.Store(newRules(Config{Clients: Clients()}))
	f.Fuzz(func(t *testing.T, kind uint8, text []byte) {
		body, err := decodeBody(types[int(kind)%len(types)], text)
		if err != nil || body == nil {
			return
		}
		if _, err := payload.Parse(body); err != nil {
			t.Fatal(err)
		}
		for _, fields := range items(body) {
			if cmd, err := h.parse(&call{r: new(http.Request)}, "", fields); err == nil && cmd.request.Auth == nil && cmd.call.Auth == nil {
				t.Fatal("a command would run as the master's owner")
			}
		}
	})
}

func FuzzYAMLKeepsText(f *testing.F) {
	for _, text := range []string{"yes", "1_000", "a: b", "12:30", "\u0085", "e3", "", "word"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := payload.List(payload.Text(text))
		encoded, err := encodeYAML(value)
		if err != nil {
			t.Fatal(err)
		}
		back, err := saltyaml.Load(encoded)
		if raw, _ := payload.Marshal(back); err != nil || raw.String() != value.String() {
			t.Fatalf("%q came back as %s, %v", encoded, raw, err)
		}
	})
}

func FuzzEventStream(f *testing.F) {
	f.Add([]byte("retry: 400\ntag: a\ndata: {\"tag\": \"a\", \"data\": {}}\n\n:\ndata: [\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		r := &Remote{bus: event.NewBus(event.BusConfig{}), log: slog.New(slog.DiscardHandler)}
		sub, _ := r.bus.Subscribe(t.Context(), "last")
		lines := bufio.NewScanner(bytes.NewReader(append(slices.Clip(text), "\ndata: {\"tag\": \"last\", \"data\": {}}\n\n"...)))
		lines.Buffer(nil, len(text)+100)
		if _ = r.read(feed{lines, func() {}}); !sub.Buffered() {
			t.Fatal("what came before cost a good event")
		}
	})
}
