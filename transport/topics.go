package transport

import "iter"

// Salt's subscribers have two topics of at most 40 bytes.
const (
	maxTopics = 16
	maxTopic  = 64
)

// topicIndex finds the subscribers of a topic. As in ZeroMQ, a subscription
// matches every topic that starts with it.
type topicIndex struct {
	subs    map[string]map[*subscriber]struct{}
	lengths [maxTopic + 1]int // how many subscriptions have each length
}

func (x *topicIndex) add(topic string, sub *subscriber) {
	if x.subs == nil {
		x.subs = map[string]map[*subscriber]struct{}{}
	}
	if x.subs[topic] == nil {
		x.subs[topic] = map[*subscriber]struct{}{}
	}
	x.subs[topic][sub] = struct{}{}
	x.lengths[len(topic)]++
}

func (x *topicIndex) remove(topic string, sub *subscriber) {
	if delete(x.subs[topic], sub); len(x.subs[topic]) == 0 {
		delete(x.subs, topic)
	}
	x.lengths[len(topic)]--
}

// match yields a subscriber once for each of its subscriptions that matches.
func (x *topicIndex) match(topic string) iter.Seq[*subscriber] {
	return func(yield func(*subscriber) bool) {
		for n := range min(len(topic), maxTopic) + 1 {
			if x.lengths[n] == 0 {
				continue
			}
			for sub := range x.subs[topic[:n]] {
				if !yield(sub) {
					return
				}
			}
		}
	}
}
