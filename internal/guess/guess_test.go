package guess_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/saltwire/saltwire/internal/guess"
	"github.com/saltwire/saltwire/internal/lab/bubble"
	"github.com/saltwire/saltwire/job"
)

// service takes 100 ms for a check, and knows one password.
type service struct {
	*guess.Limiter
	t      *testing.T
	checks atomic.Int64
}

func (s *service) login(user, password, host string) error {
	return s.Check(s.t.Context(), job.Credentials{Eauth: "site", User: user, Password: password}, host+":1", func() error {
		s.checks.Add(1)
		if time.Sleep(100 * time.Millisecond); password != "right" {
			return job.ErrUnauthenticated
		}
		return nil
	})
}

// storm makes 500 attempts at once, and returns how many were checked.
func (s *service) storm(attempt func(i int) error) int64 {
	var group sync.WaitGroup
	before := s.checks.Load()
	for i := range 500 {
		group.Go(func() { _ = attempt(i) })
	}
	group.Wait()
	return s.checks.Load() - before
}

func TestGuessesAreSlowedAndOwnersAreNotLockedOut(t *testing.T) {
	for name, c := range map[string]struct {
		attempt func(s *service, i int) error
		checked int64
	}{
		"one name from everywhere": {func(s *service, i int) error {
			return s.login("bob", fmt.Sprint(i), fmt.Sprintf("10.1.%d.%d", i/250, i%250))
		}, 30},
		"all names from one place": {func(s *service, i int) error { return s.login(fmt.Sprint(i), "123456", "10.1.0.1") }, 20},
		"one IPv6 network": {func(s *service, i int) error {
			return s.login(fmt.Sprint(i), "123456", fmt.Sprintf("[2001:db8::%x]", i))
		}, 20},
		"one old password": {func(s *service, _ int) error { return s.login("bob", "old", "10.0.0.1") }, 1},
		"good logins":      {func(s *service, i int) error { return s.login(fmt.Sprint(i%100), "right", "10.0.0.1") }, 500},
	} {
		bubble.Test(t, func(t *testing.T) {
			s := &service{Limiter: guess.New(), t: t}
			_ = s.login("bob", "right", "10.0.0.1")
			if checked := s.storm(func(i int) error { return c.attempt(s, i) }); checked != c.checked {
				t.Errorf("%s: %d passwords were checked, want %d", name, checked, c.checked)
			}
			if err := s.login("bob", "right", "10.0.0.1"); err != nil {
				t.Errorf("%s: the owner got %v", name, err)
			}
		})
	}
}

func TestWrongPasswordsAreForgiven(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := &service{Limiter: guess.New(), t: t}
		s.storm(func(i int) error { return s.login("bob", fmt.Sprint(i), "10.0.0.1") })
		if err := s.login("bob", "right", "10.0.0.1"); !errors.Is(err, job.ErrOverloaded) {
			t.Errorf("at once: %v", err)
		}
		if time.Sleep(2 * time.Second); s.login("bob", "right", "10.0.0.1") != nil {
			t.Error("two seconds later the password is still not checked")
		}
	})
}
