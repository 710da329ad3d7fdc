package retry_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saltwire/saltwire/auth"
	"github.com/saltwire/saltwire/retry"
)

// A minion waits for good while its key is rejected. With this policy in its
// Config, Run returns the error instead.
func ExamplePolicy_classifier() {
	policy := retry.Policy{
		Classify: func(err error) retry.Class {
			if errors.Is(err, auth.ErrRejected) {
				return retry.Permanent
			}
			return retry.Classify(err)
		},
		Backoff: retry.Exponential(time.Millisecond, time.Second),
		OnRetry: func(err error, class retry.Class, _ time.Duration) { fmt.Printf("%v: %v\n", class, err) },
	}
	answers := []error{auth.ErrPending, auth.ErrRejected}
	err := retry.Do(context.Background(), policy, func(context.Context) (err error) {
		err, answers = answers[0], answers[1:]
		return err
	})
	fmt.Println("gave up:", err)
	// Output:
	// wait: waiting for acceptance
	// gave up: rejected, or the master has another key for this id
}
