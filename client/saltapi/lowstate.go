package saltapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/client"
	"github.com/saltwire/saltwire/internal/saltyaml"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/job/target"
	"github.com/saltwire/saltwire/payload"
)

const runnerTimeout = 5 * time.Minute

// command is one map of a request, checked and ready to run.
type command struct {
	client     string
	request    job.Request // for the local clients
	call       job.Command // for the others
	batch      client.Batch
	subset     int
	timeout    time.Duration
	fullReturn bool
}

func emptyMap() payload.Raw { return payload.AppendMapHeader(nil, 0) }

// word returns a field that is text, or a number that YAML or JSON has made of it.
func word(fields payload.Raw, name string) string {
	value := fields.Get(name)
	if kind := value.Kind(); kind == payload.KindInt || kind == payload.KindFloat {
		return value.String()
	}
	text, _ := value.Text()
	return text
}

// flag reads a boolean, which a form sends as text.
func flag(fields payload.Raw, name string) bool {
	if text, ok := fields.Get(name).Text(); ok {
		value, _ := payload.Marshal(saltyaml.Word(text))
		return value.Truthy()
	}
	return fields.Get(name).Truthy()
}

func seconds(fields payload.Raw, name string) (time.Duration, error) {
	if fields.Get(name).IsNil() {
		return 0, nil
	}
	n, err := strconv.ParseFloat(word(fields, name), 64)
	if err != nil || !(n >= 0 && n <= 1e8) {
		return 0, invalid("%s is not a number of seconds", name)
	}
	return time.Duration(n * float64(time.Second)), nil
}

func items(value payload.Raw) []payload.Raw {
	if value.Kind() == payload.KindList {
		return slices.Collect(value.Items())
	} else if value.IsNil() {
		return nil
	}
	return []payload.Raw{value}
}

// commands returns the maps in the request's body, of which there is at least one.
func (h *Handler) commands(c *call) ([]payload.Raw, error) {
	if _, err := c.accepted(); err != nil {
		return nil, err
	}
	body, _, err := h.body(c)
	if err != nil {
		return nil, err
	}
	list := items(body)
	if len(list) == 0 || slices.ContainsFunc(list, func(item payload.Raw) bool { return item.Kind() != payload.KindMap }) {
		return nil, invalid("the body must be a map, or a list of at least one")
	}
	return list, nil
}

func (h *Handler) parse(c *call, kind string, fields payload.Raw) (command, error) {
	cmd := command{client: cmp.Or(kind, word(fields, "client")), fullReturn: flag(fields, "full_return")}
	auth, err := h.credentials(c, fields)
	switch {
	case err != nil:
		return cmd, err
	case cmd.client == "ssh":
		return cmd, invalid("the client ssh is salt-ssh, which only Salt's own salt-api runs")
	case !slices.Contains(Clients(), cmd.client):
		return cmd, invalid("the client %.40q is none of %s", cmd.client, strings.Join(Clients(), ", "))
	case !slices.Contains(h.rules.Load().Clients, cmd.client):
		return cmd, invalid("the client %s is not in netapi_enable_clients", cmd.client)
	case !fields.Get("kwarg").IsNil() && fields.Get("kwarg").Kind() != payload.KindMap:
		return cmd, invalid("kwarg is not a map")
	case !fields.Get("fun").Truthy():
		return cmd, invalid("fun is missing")
	}
	if cmd.timeout, err = seconds(fields, "timeout"); err != nil {
		return cmd, err
	}
	if !strings.HasPrefix(cmd.client, "local") {
		cmd.call = parseCall(fields, auth)
		return cmd, nil
	}
	if cmd.request, err = parseRequest(fields); err != nil {
		return cmd, err
	}
	cmd.request.Auth, cmd.request.Timeout = auth, cmd.timeout
	switch cmd.client {
	case "local_batch":
		if cmd.batch, err = client.ParseBatch(cmp.Or(word(fields, "batch"), "10%")); err == nil {
			cmd.batch.FailFast = flag(fields, "failhard")
			cmd.batch.Wait, err = seconds(fields, "batch_wait")
		}
	case "local_subset":
		if cmd.subset, err = strconv.Atoi(cmp.Or(word(fields, "subset"), "3")); err != nil || cmd.subset < 1 {
			err = invalid("subset is not a count")
		}
	}
	return cmd, err
}

func parseRequest(fields payload.Raw) (r job.Request, err error) {
	if old := word(fields, "expr_form"); old != "" && old != "glob" && fields.Get("tgt_type") == nil {
		return r, invalid("expr_form is now called tgt_type")
	}
	if r.Target, err = target.Parse(fields.Get("tgt"), word(fields, "tgt_type"), word(fields, "delimiter")); err != nil {
		return r, invalid("%w", err)
	}
	args := items(fields.Get("arg"))
	if fun := fields.Get("fun"); fun.Kind() == payload.KindList {
		for i, name := range fun.Strings() {
			r.Calls = append(r.Calls, job.Call{Fun: name})
			if i < len(args) {
				r.Calls[i].Args = payload.List(items(args[i])...)
			}
		}
		if fields.Get("kwarg").Truthy() || len(args) > len(r.Calls) {
			return r, invalid("several functions take one list in arg each, and no kwarg")
		}
	} else {
		r.Fun, r.Kwargs = word(fields, "fun"), fields.Get("kwarg")
		for _, arg := range args {
			r.Args = append(r.Args, arg)
		}
	}
	r.JID, r.Returner = word(fields, "jid"), strings.Join(fields.Get("ret").Strings(), ",")
	var options message.Options
	if err := message.Decode(new(payload.Builder).Copy(fields, "id", "master_id").Build(), &options); err != nil {
		return r, err
	}
	r.Options = options.OfCaller().Map()
	gather, err := seconds(fields, "gather_job_timeout")
	if err != nil {
		return r, err
	} else if gather > 0 {
		r.Options.Set("gather_job_timeout", gather.Seconds())
	}
	_, err = message.NewJob(r)
	return r, err
}

// parseCall reads a runner's or wheel function's arguments. Texts in arg are words of a
// command line, and fields without another meaning are keywords.
func parseCall(fields payload.Raw, auth *job.Credentials) job.Command {
	call := job.Command{Fun: word(fields, "fun"), Auth: auth}
	var words payload.Map
	var marked payload.Builder
	for _, arg := range items(fields.Get("arg")) {
		if text, ok := arg.Text(); ok {
			positional, keywords := job.ParseWords([]string{text})
			call.Args, words = append(call.Args, positional...), append(words, keywords...)
		} else if arg.Get("__kwarg__") != nil {
			marked.Copy(arg, "__kwarg__")
		} else {
			call.Args = append(call.Args, arg)
		}
	}
	parsed, _ := payload.Marshal(words) // they came from YAML
	call.Kwargs = new(payload.Builder).Copy(parsed).Copy(marked.Build()).Copy(fields.Get("kwarg")).
		Copy(fields, "client", "fun", "arg", "kwarg", "token", "eauth", "username", "password", "timeout", "full_return").Build()
	return call
}
