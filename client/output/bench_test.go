package output_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/client/output"
	"github.com/saltwire/saltwire/payload"
)

func BenchmarkPrint(b *testing.B) {
	var states payload.Builder
	for n := range 80 {
		name := fmt.Sprintf("/etc/app/conf.d/%05d.conf", n)
		states.Raw("file_|-"+name+"_|-"+name+"_|-managed", new(payload.Builder).Text("name", name).Bool("result", true).
			Raw("changes", new(payload.Builder).Build()).Text("comment", "File is in the correct state").Text("__sls__", "app.files").
			Int("__run_num__", int64(n)).Text("start_time", "10:00:00.000000").Float("duration", 1.5).Build())
	}
	r := client.Result[payload.Raw]{Minion: "web1", Value: states.Build()}
	for _, name := range []string{"highstate", "nested", "json", "yaml"} {
		b.Run(name, func(b *testing.B) {
			p := output.Printer{W: io.Discard}
			if err := p.Format.Set(name); err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if err := p.Print(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
