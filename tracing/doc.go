// Package tracing records OpenTelemetry spans in a master, a minion and a client. It carries
// them as Salt 3008 does, so one trace can cross Salt's daemons and ours.
//
//	cfg, err := master.LoadConfig("/etc/salt", log, tracing.Master(nil)) // follows Salt's option "tracing"
//	agent.Modules = append(agent.Modules, tracing.Minion(provider))      // a minion's Config, with your own provider
//	c, err := client.New(tracing.Client(backend, provider), client.Config{})
//
// Spans have Salt's names, such as salt.req.recv._return and salt.minion.exec.test.ping.
// They have ids, jids and names of functions, and never arguments, results or the text of an error.
//
// Without a provider, a module does nothing unless the option "tracing" is enabled. It then
// sends spans in the JSON form of OTLP over HTTP, or prints them. For gRPC, bring a provider.
package tracing
