package master

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

const syndicsSetting = "saltwire: {syndics: [...]} (Config.Syndics)"

func (m *Master) isSyndic(id string) bool { return slices.Contains(m.cfg.Syndics, id) }

// refuseSyndic answers a minion that speaks for others without being listed.
func (m *Master) refuseSyndic(ctx context.Context, id string) payload.Raw {
	why := fmt.Sprintf("%q may not speak for other minions; if it is a syndic, list it in %s", id, syndicsSetting)
	m.log.ErrorContext(ctx, "forwarded returns and events dropped", "error", why)
	return payload.Text(why)
}

// speaksFor reports whether a syndic may pass on the words of a minion. It may not
// for one that has its own key here, which it could otherwise answer for.
func (m *Master) speaksFor(ctx context.Context, syndic, id string) (bool, error) {
	if id == syndic {
		return true, nil
	}
	_, err := m.Keys().Get(ctx, auth.Accepted, id)
	if errors.Is(err, auth.ErrNoKey) {
		return true, nil
	}
	return false, err
}

func (m *Master) serveSyndicReturn(ctx context.Context, r *channel.Request) (payload.Raw, error) {
	if !m.isSyndic(r.Minion) {
		return m.refuseSyndic(ctx, r.Minion), nil
	}
	ctx = context.WithoutCancel(ctx)
	m.markSyndic(ctx, r.Minion)
	entries := r.Load.Get("load")
	if entries.Kind() != payload.KindList {
		entries = payload.List(r.Load)
	}
	for entry := range entries.Items() {
		if err := m.takeSyndicEntry(ctx, r.Minion, entry); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (m *Master) takeSyndicEntry(ctx context.Context, syndic string, entry payload.Raw) error {
	jid, _ := entry.Get("jid").Text()
	if err := job.CheckID(jid); err != nil {
		m.log.WarnContext(ctx, "return dropped", "minion", syndic, "error", err)
		return nil
	}
	if err := m.recordLowerJob(ctx, syndic, jid, entry.Get("load")); err != nil {
		return err
	}
	shared := map[string]payload.Raw{}
	for _, name := range []string{"fun", "fun_args", "out", "master_id"} {
		shared[name] = entry.Get(name)
	}
	for key, item := range entry.Get("return").Fields() {
		id, _ := key.Text()
		if allowed, err := m.speaksFor(ctx, syndic, id); err != nil {
			return err
		} else if !allowed {
			m.log.WarnContext(ctx, "return dropped: a syndic may not answer for a minion that has its own key here", "syndic", syndic, "minion", id)
			continue
		}
		load := new(payload.Builder).Text("jid", jid).Copy(stamp(item, id), "jid")
		for name, value := range shared {
			if item.Get(name) == nil && !value.IsNil() {
				load.Raw(name, value)
			}
		}
		if err := m.takeReturn(ctx, syndic, load.Build()); err != nil {
			return err
		}
	}
	return nil
}

// recordLowerJob keeps the record of a job that started below. It never replaces one of our own.
func (m *Master) recordLowerJob(ctx context.Context, syndic, jid string, record payload.Raw) error {
	if !record.Truthy() || isProbe(jid) {
		return nil
	}
	_, load := job.TakeCredentials(record)
	if j, err := job.ParseJob(new(payload.Builder).Copy(load, "Minions", "jid").Text("jid", jid).Build()); err == nil {
		if _, err := m.jobs.Save(ctx, j, nil); err != nil {
			return err
		}
	}
	return m.expectLower(ctx, syndic, jid, record.Get("Minions"))
}

func (m *Master) expectLower(ctx context.Context, syndic, jid string, list payload.Raw) error {
	minions := slices.DeleteFunc(list.Strings(), func(id string) bool { return job.CheckMinionID(id) != nil })
	if len(minions) == 0 || job.CheckID(jid) != nil || isProbe(jid) {
		return nil
	}
	return m.jobs.AddMinions(ctx, jid, syndic, minions)
}

// markSyndic leaves the file that stops the salt command from reporting a syndic as a silent minion.
func (m *Master) markSyndic(ctx context.Context, id string) {
	if _, marked := m.markedSyndics.LoadOrStore(id, true); marked || m.cfg.CacheDir == "" {
		return
	}
	dir := filepath.Join(m.cfg.CacheDir, "syndics")
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, id), nil, 0o644)); err != nil {
		m.log.WarnContext(ctx, "cannot mark a syndic", "error", err)
	}
}
