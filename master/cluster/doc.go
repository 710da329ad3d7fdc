// Package cluster lets several masters act as one, behind an ordinary TCP load
// balancer. They share their state on NATS JetStream, which does the replication.
//
//	member, err := cluster.Join(ctx, cluster.Config{URL: "nats://n1,nats://n2,nats://n3"}, &cfg)
//	defer member.Close()
//	m, err := master.New(cfg)
//
// All members need the same key pair. Everything is sealed under a key that is derived
// from it before it reaches NATS, which sees only ids, jids, sizes and times.
//
// One stream is a log of the minions' keys, the key generation, minion data and
// publishes. Each member applies it in order and answers from its own copy, so a job
// never overtakes the removal of a key. A member that cannot confirm that its copy is
// less than a second old holds requests back. A second stream has jobs, returns and events.
package cluster
