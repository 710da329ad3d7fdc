// Package syndic makes a master answer to other masters. It signs in to the upper ones as a
// minion does, publishes their jobs on the lower one, and passes returns and events up.
// Each of the masters may be Salt's or ours.
//
//	s, err := syndic.New(lower, syndic.Config{ID: "east", Masters: []string{"hq.example.com"}, Dir: dir})
//	err = s.Run(ctx)
//
// The lower master is a *master.Master in this process, or a *client.Local. An upper master
// of Salt's needs order_masters, and one of ours needs the id in its Config.Syndics.
//
// A user who is restricted above stays restricted below. A job's returns go to the master
// that asked, at once. All else goes to every upper master.
package syndic
