package transport_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/saltwire/saltwire/transport"
)

func eachBenchmark(b *testing.B, bench func(*testing.B, *rig)) {
	for _, name := range []string{"zeromq", "tcp", "ws"} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			bench(b, newRig(b, protocols[name]))
		})
	}
}

func BenchmarkRequest(b *testing.B) {
	eachBenchmark(b, func(b *testing.B, r *rig) {
		_, addr := r.responder(trusting)
		msg := filled(1 << 10)
		b.SetParallelism(16)
		b.RunParallel(func(pb *testing.PB) {
			for c := r.requester(addr); pb.Next(); {
				must(c.Do(context.Background(), msg))
			}
		})
	})
}

func BenchmarkPublishTo200(b *testing.B) {
	eachBenchmark(b, func(b *testing.B, r *rig) {
		s, addr := r.publisher(transport.PublishConfig{})
		var subs []*transport.Subscription
		for i := range 200 {
			subs = append(subs, r.subscriber(addr, fmt.Sprint(i)))
		}
		for msg := filled(512); b.Loop(); {
			r.publish(s, msg)
			for _, sub := range subs {
				must(sub.Next(b.Context()))
			}
		}
	})
}

// BenchmarkIdleMinion measures the heap and stacks that a master keeps for the
// two connections of a minion. The minions' own bare sockets are in the figure.
func BenchmarkIdleMinion(b *testing.B) {
	const minions = 200
	eachBenchmark(b, func(b *testing.B, r *rig) {
		var request, publish units
		for _, c := range loadFrames(b).Captures {
			if c.Transport == r.protocol() {
				request, publish = c.Request, c.Publish
			}
		}
		_, requests := r.responder(trusting)
		s, publishes := r.envelopePublisher()
		buf, total := make([]byte, 4096), 0
		for b.Loop() {
			before := liveBytes()
			var conns []net.Conn
			for range minions {
				asker, hearer := must(net.Dial("tcp", requests)), must(net.Dial("tcp", publishes))
				must(asker.Write(request.join("minion_greeting", "minion_ready", "minion_http", "request")))
				must(hearer.Write(publish.join("minion_greeting", "minion_ready", "minion_http", "subscribe", "subscriber_id")))
				for got := 0; got < 500; {
					got += must(asker.Read(buf))
				}
				conns = append(conns, asker, hearer)
			}
			r.await("the subscribers", func() bool { return s.Stats().Subscribers == minions })
			total += liveBytes() - before
			for _, conn := range conns {
				conn.Close()
			}
			r.await("the subscribers to go", func() bool { return s.Stats().Subscribers == 0 })
		}
		b.ReportMetric(float64(total)/float64(b.N*minions), "B/minion")
	})
}
