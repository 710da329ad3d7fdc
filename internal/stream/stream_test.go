package stream_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/saltwire/saltwire/internal/stream"
)

func TestAStreamEndsWithItsFirstError(t *testing.T) {
	errs := []error{nil, nil, io.EOF, nil}
	var got []error
	for _, err := range stream.Of(t.Context(), func(context.Context) (int, error) { return 0, errs[len(got)] }) {
		got = append(got, err)
	}
	if fmt.Sprint(got) != "[<nil> <nil> EOF]" {
		t.Errorf("got %v", got)
	}
}
