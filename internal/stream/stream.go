// Package stream turns a subscription's Next into something to range over.
package stream

import (
	"context"
	"iter"
)

// Of yields what next returns, and stops after the first error.
func Of[T any](ctx context.Context, next func(context.Context) (T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			if v, err := next(ctx); !yield(v, err) || err != nil {
				return
			}
		}
	}
}
