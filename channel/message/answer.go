package message

import (
	"os"
	"strconv"
	"time"

	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// Answer is the part of a return that its functions decide.
type Answer struct {
	// For a job of several functions these are maps by name, or lists.
	Value, Retcode, Success payload.Raw
	// Out names the outputter that suits Value. It may be empty.
	Out string
}

// Load returns the load of a minion's [Return] for a published job.
func (o Answer) Load(minion string, j job.Job) payload.Raw {
	load := new(payload.Builder).Grow(len(o.Value)+len(j.Raw)+128).Text("id", minion).
		Raw("success", o.Success).Raw("return", o.Value).Raw("retcode", o.Retcode).Text("jid", j.JID)
	for key, value := range j.Raw.Fields() {
		switch name, _ := key.Bytes(); string(name) {
		case "fun", "user", "master_id", "metadata":
			load.Entry(key, value)
		case "arg":
			load.Raw("fun_args", value)
		}
	}
	if o.Out != "" {
		load.Text("out", o.Out)
	}
	return load.Text("_stamp", time.Now().UTC().Format("2006-01-02T15:04:05.000000")).Build()
}

// OwnJob describes a job that a minion starts itself, as Salt's scheduler does. The fields, which may be nil, are added.
func OwnJob(minion, jid string, call job.Call, fields payload.Raw) job.Job {
	var args []payload.Raw
	for arg := range call.Args.Items() {
		if arg.Get(job.KeywordMark) != nil {
			arg = new(payload.Builder).Copy(arg, job.KeywordMark).Build()
		}
		args = append(args, arg)
	}
	own := new(payload.Builder).Text("id", minion).Text("fun", call.Fun).Raw("fun_args", payload.List(args...)).Text("jid", jid).Int("pid", int64(os.Getpid()))
	return job.Job{JID: jid, Calls: []job.Call{call}, Raw: payload.Overlay(fields, own.Build())}
}

// OwnLoad is [Answer.Load] for an [OwnJob]. The jid is [OwnJID] or [UnstoredJID].
func (o Answer) OwnLoad(jid string, j job.Job) payload.Raw {
	return new(payload.Builder).Copy(j.Raw, "jid").Text("jid", jid).Raw("return", o.Value).Raw("retcode", o.Retcode).Raw("success", o.Success).Build()
}

// JobStarted returns the event with which a minion says that it starts a job that has [Options].StartEvent.
func JobStarted(minion string, j job.Job) Event {
	data := new(payload.Builder).Text("id", minion)
	for _, name := range []string{"jid", "fun", "tgt", "tgt_type", "user", "master_id", "metadata"} {
		data.Optional(name, j.Raw.Get(name))
	}
	return Event{Tag: "salt/job/" + j.JID + "/start/" + minion, Data: data.Build()}
}

// JobProgress returns the event for a function that has done some of its steps. It has the form of that for a state, whose number counts from 0.
func JobProgress(minion, jid string, done, total int, text string) Event {
	number := int64(max(done-1, 0))
	step := new(payload.Builder).Text("name", text).Raw("changes", new(payload.Builder).Build()).Bool("result", true).Text("comment", text).
		Text("__id__", text).Int("__run_num__", number)
	data := new(payload.Builder).Raw("ret", step.Build()).Int("len", int64(total))
	return Event{Tag: "salt/job/" + jid + "/prog/" + minion + "/" + strconv.FormatInt(number, 10), Data: data.Build()}
}
