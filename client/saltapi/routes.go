package saltapi

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/saltwire/saltwire/event"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const hookTag = "salt/netapi/hook"

func (c *call) pathValue(name string) string { return strings.TrimSuffix(c.r.PathValue(name), "/") }

func (h *Handler) welcome(c *call) error {
	return c.answer(http.StatusOK, mapOf().with("return", textOf("Welcome")).with("clients", valueOf(payload.Texts(Clients()))))
}

func (h *Handler) executeBody(c *call, kind string) error {
	list, err := h.commands(c)
	if err != nil {
		return err
	}
	return h.execute(c, kind, list...)
}

func (h *Handler) run(c *call) error {
	if err := h.executeBody(c, ""); err != nil {
		return err
	}
	return c.answerReturn(listOf(c.results...))
}

func (h *Handler) startJobs(c *call) error {
	if err := h.executeBody(c, "local_async"); err != nil {
		return err
	}
	var links []document
	for _, jid := range c.notes[HeaderJID] {
		links = append(links, mapOf().with("href", textOf("/jobs/"+jid)))
	}
	return c.answer(http.StatusAccepted, mapOf().with("return", listOf(c.results...)).with("_links", mapOf().with("jobs", listOf(links...))))
}

func (h *Handler) minions(c *call) error {
	if _, err := c.accepted(); err != nil {
		return err
	}
	fields := new(payload.Builder).Text("tgt", cmp.Or(c.pathValue("id"), "*")).Text("fun", "grains.items").Build()
	if err := h.execute(c, "local", fields); err != nil {
		return err
	}
	return c.answerReturn(listOf(c.results...))
}

// ask runs a runner or wheel function whose failure is the route's.
func (h *Handler) ask(c *call, kind string, fields *payload.Builder) (payload.Raw, error) {
	command := fields.Build()
	if err := h.execute(c, kind, command); err != nil {
		return nil, err
	}
	value := c.results[0].value
	if kind == "wheel" {
		value = c.results[0].whole().Get("data").Get("return")
	}
	c.results = nil
	if c.notes[HeaderFailed] != nil {
		return nil, &job.CommandError{Fun: word(command, "fun"), Value: value}
	}
	return value, nil
}

func (h *Handler) jobs(c *call) error {
	jid := c.pathValue("jid")
	if jid == "" {
		all, err := h.ask(c, "runner", new(payload.Builder).Text("fun", "jobs.list_jobs"))
		if err != nil {
			return err
		}
		return c.answerReturn(listOf(valueOf(all)))
	}
	info, err := h.ask(c, "runner", new(payload.Builder).Text("fun", "jobs.list_job").Text("jid", jid))
	if err != nil {
		return err
	}
	values, returned := mapOf(), map[string]bool{}
	for key, result := range info.Get("Result").Fields() {
		id, _ := key.Text()
		returned[id] = true
		values = values.with(id, valueOf(result.Get("return")))
	}
	for _, id := range info.Get("Minions").Strings() {
		if !returned[id] {
			c.note(HeaderSilent, id)
		}
	}
	return c.answer(http.StatusOK, mapOf().with("info", listOf(valueOf(info))).with("return", listOf(values)))
}

func (h *Handler) keys(c *call) error {
	fields := new(payload.Builder).Text("fun", "key.list_all")
	if id := c.pathValue("id"); id != "" {
		fields = new(payload.Builder).Text("fun", "key.finger").Text("match", id)
	}
	value, err := h.ask(c, "wheel", fields)
	if err != nil {
		return err
	}
	return c.answerReturn(valueOf(value))
}

func (h *Handler) generateKey(c *call) error {
	c.r.Header.Del("Accept") // the answer is an archive
	list, err := h.commands(c)
	if err != nil {
		return err
	}
	id := cmp.Or(word(list[0], "mid"), word(list[0], "id_"))
	if err := job.CheckMinionID(id); err != nil {
		return invalid("mid: %w", err)
	}
	pair, err := h.ask(c, "wheel", new(payload.Builder).Copy(list[0], "mid", "id_", "fun", "force").
		Text("fun", "key.gen_accept").Text("id_", id).Bool("force", flag(list[0], "force")))
	if err != nil {
		return err
	} else if !pair.Get("priv").Truthy() {
		return refusal.Reword(job.ErrConflict, "that minion has a key already; send force to replace it")
	}
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	add := func(name, field string, mode int64) error {
		content, _ := pair.Get(field).Bytes()
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content)), ModTime: time.Now()}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	if err := errors.Join(add("minion.pub", "pub", 0o644), add("minion.pem", "priv", 0o600), archive.Close()); err != nil {
		return err
	}
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": "saltkeys-" + id + ".tar"}))
	c.write(http.StatusOK, "application/x-tar", out.Bytes())
	return nil
}

// hook fires the request as an event. The caller's session stays off the bus.
func (h *Handler) hook(c *call) error {
	if _, err := c.accepted(); err != nil {
		return err
	}
	if c.session != nil { // no command follows that the master would check it for
		if _, err := h.backend.Token(c.ctx, c.session.token.Value); err != nil {
			return err
		}
	}
	post, text, err := h.body(c)
	if err != nil {
		return err
	} else if !post.Truthy() {
		post = emptyMap()
	}
	headers := new(payload.Builder).Text("Host", c.r.Host).Text("Remote-Addr", c.peer().String())
	for name, values := range c.r.Header {
		if name != headerToken && name != "Cookie" && name != "Remote-Addr" {
			headers.Text(name, strings.Join(values, ", "))
		}
	}
	err = h.backend.Fire(c.ctx, event.Event{
		Tag:  strings.TrimSuffix(hookTag+"/"+c.pathValue("tag"), "/"),
		Data: new(payload.Builder).Text("body", string(text)).Raw("post", post).Raw("headers", headers.Build()).Build(),
	})
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, valueOf(new(payload.Builder).Bool("success", true).Build()))
}

func (h *Handler) stats(c *call) error {
	stats, err := payload.Marshal(h.Stats())
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, valueOf(stats))
}
