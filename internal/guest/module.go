package guest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/saltwire/saltwire/internal/logs"
	"github.com/saltwire/saltwire/retry"
)

// Try is [Contain] for a function without a context or a result.
func Try(log *slog.Logger, name string, f func() error) error {
	_, err := Contain(context.Background(), logs.OrDiscard(log), name, func(context.Context) (struct{}, error) { return struct{}{}, f() })
	return err
}

// InModule calls one of a module's methods, and names the module in its error or panic.
func InModule(log *slog.Logger, module any, f func() error) error {
	done := make(chan error, 1)
	go func() {
		err := fmt.Errorf("%w: it ended its goroutine", ErrPanic)
		defer func() { done <- err }()
		err = Try(log, "a module", f)
	}()
	if err := <-done; err != nil {
		return fmt.Errorf("module %T: %w", module, err)
	}
	return nil
}

// RunModule calls a module's Run, and again after each panic. Once ctx has ended it returns nil.
func RunModule(ctx context.Context, log *slog.Logger, module any, run func() error) error {
	for loop := (retry.Policy{}).Loop(); ; {
		err := InModule(log, module, run)
		if ctx.Err() == nil && !errors.Is(err, ErrPanic) {
			return err
		} else if loop.Next(ctx, retry.Mark(err, retry.Transient)) != nil {
			return nil
		}
	}
}
