package minion_test

import (
	"testing"
	"time"
)

func TestMineEntriesKeepTheirRules(t *testing.T) {
	onZeroMQ(t, func(r *rig) {
		s := r.scriptedMaster()
		s.answer("_mine", "true")
		s.answer("_pillar", `{"mine_functions": {"test.true": [{"allow_tgt": "role:db", "allow_tgt_type": "grain"}], "test.false": {"allow_tgt": "db*"}}}`)
		r.minion()
		r.expect(s.asked("_mine")[0].Get("data"), `{"test.true":{"__data__":true,"__saltmine_acl__":1,"allow_tgt":"role:db","allow_tgt_type":"grain"},`+
			`"test.false":{"__data__":false,"__saltmine_acl__":1,"allow_tgt":"db*"}}`)
	})
}

func TestABlackoutStopsTheMineUnlessItAllowsTheUpdate(t *testing.T) {
	for allowed, want := range map[string]string{"test.true": "0", "mine.update": "1"} {
		onZeroMQ(t, func(r *rig) {
			s := r.scriptedMaster()
			s.answer("_mine", "true")
			s.answer("_pillar", `{"mine_functions": {"test.true": []}, "minion_blackout": true, "minion_blackout_whitelist": ["`+allowed+`"]}`)
			r.minion()
			time.Sleep(time.Minute)
			r.expect(len(s.asked("_mine")), want)
			for _, update := range s.asked("_mine") {
				r.expect(update.Get("data"), `{"test.true":true}`)
			}
		})
	}
}
