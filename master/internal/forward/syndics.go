package forward

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/channel/message"
	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/master/internal/presence"
	"github.com/saltwire/saltwire/payload"
)

// SyndicsSetting says where syndics are listed.
const SyndicsSetting = "saltwire: {syndics: [...]} (Config.Syndics)"

func (s *service) isSyndic(id string) bool { return slices.Contains(s.Syndics, id) }

// refuseSyndic answers a minion that speaks for others without being listed.
func (s *service) refuseSyndic(ctx context.Context, id string) payload.Raw {
	why := fmt.Sprintf("%q may not speak for other minions; if it is a syndic, list it in %s", id, SyndicsSetting)
	s.Log.ErrorContext(ctx, "forwarded returns and events dropped", "error", why)
	return payload.Text(why)
}

// speaksFor reports whether a syndic may pass on the words of a minion. It may not
// for one that has its own key here, which it could otherwise answer for.
func (s *service) speaksFor(ctx context.Context, syndic, id string) (bool, error) {
	if id == syndic {
		return true, nil
	}
	_, err := s.Keys.Get(ctx, auth.Accepted, id)
	if errors.Is(err, auth.ErrNoKey) {
		return true, nil
	}
	return false, err
}

func (s *service) serveSyndicReturn(ctx context.Context, syndic string, q message.SyndicReturn) (payload.Raw, error) {
	if !s.isSyndic(syndic) {
		return s.refuseSyndic(ctx, syndic), nil
	}
	ctx = context.WithoutCancel(ctx)
	s.markSyndic(ctx, syndic)
	for _, lower := range q.Jobs {
		if err := s.takeLowerJob(ctx, syndic, lower); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// takeLowerJob goes on after a return that can never be taken, so that it costs no other.
func (s *service) takeLowerJob(ctx context.Context, syndic string, lower message.LowerJob) error {
	if err := job.CheckID(lower.JID); err != nil {
		s.Log.WarnContext(ctx, "return dropped", "minion", syndic, "error", err)
		return nil
	}
	if err := s.recordLowerJob(ctx, syndic, lower.JID, lower.Record); err != nil {
		return err
	}
	shared := map[string]payload.Raw{"fun": lower.Fun, "fun_args": lower.Args, "out": lower.Out, "master_id": lower.MasterID}
	for key, item := range lower.Returns.Fields() {
		id, _ := key.Text()
		if allowed, err := s.speaksFor(ctx, syndic, id); err != nil {
			return err
		} else if !allowed {
			s.Log.WarnContext(ctx, "return dropped: a syndic may not answer for a minion that has its own key here", "syndic", syndic, "minion", id)
			continue
		}
		load := withoutID(item, "jid").Text("id", id).Text("jid", lower.JID)
		for name, value := range shared {
			if item.Get(name) == nil && !value.IsNil() {
				load.Raw(name, value)
			}
		}
		r, err := job.ParseReturn(load.Build())
		if err == nil {
			err = s.TakeReturn(ctx, r)
		}
		if refusal.Lasts(err) {
			s.Log.WarnContext(ctx, "return dropped", "syndic", syndic, "minion", id, "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// recordLowerJob keeps the record of a job that started below. It never replaces one of our own.
func (s *service) recordLowerJob(ctx context.Context, syndic, jid string, record payload.Raw) error {
	if !record.Truthy() || presence.IsProbe(jid) {
		return nil
	}
	load := message.WithoutCredentials(record)
	if j, err := job.ParseJob(new(payload.Builder).Copy(load, "Minions", "jid").Text("jid", jid).Build()); err == nil {
		if _, err := s.Jobs.Save(ctx, j, nil); err != nil {
			return err
		}
	}
	return s.expectLower(ctx, syndic, jid, record.Get("Minions"))
}

func (s *service) expectLower(ctx context.Context, syndic, jid string, list payload.Raw) error {
	minions := slices.DeleteFunc(list.Strings(), func(id string) bool { return job.CheckMinionID(id) != nil })
	if len(minions) == 0 || job.CheckID(jid) != nil || presence.IsProbe(jid) {
		return nil
	}
	return s.Jobs.AddMinions(ctx, jid, syndic, minions)
}

// markSyndic leaves the file that stops the salt command from reporting a syndic as a silent minion.
func (s *service) markSyndic(ctx context.Context, id string) {
	if _, marked := s.marked.LoadOrStore(id, true); marked || s.CacheDir == "" {
		return
	}
	dir := filepath.Join(s.CacheDir, "syndics")
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, id), nil, 0o644)); err != nil {
		s.Log.WarnContext(ctx, "cannot mark a syndic", "error", err)
	}
}
