package message

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/saltwire/saltwire/internal/refusal"
	"github.com/saltwire/saltwire/job"
	"github.com/saltwire/saltwire/payload"
)

// A Refusal is a master's answer to an operator's request that it has not carried out. To
// errors.Is it is one of the errors of package job, unless the master itself failed.
type Refusal struct {
	// Exception is the name under which Salt's clients raise it.
	Exception string
	Message   string
	// Reason is our master's word for the cause, as Salt's names blur several.
	Reason string
}

// Refuse returns the refusal for an error. It tells nothing of one that is not
// of package job, since the caller may have proved nothing and the cause may name our files.
func Refuse(err error) *Refusal {
	reason := refusal.Of(err)
	r := &Refusal{Exception: reason.Exception, Message: err.Error(), Reason: reason.Word}
	if reason.Err == nil || errors.Is(reason.Err, job.ErrUnavailable) {
		cause := cmp.Or(reason.Err, errors.New("the master failed")).Error()
		r.Message = cause + ": its log has the cause"
		if errno, ok := errors.AsType[syscall.Errno](err); ok { // such as a full disk
			r.Message = cause + ": " + errno.Error() + "; its log has more"
		}
	}
	return r
}

// RefusalIn returns the refusal in a reply to an operator's request, or nil.
func RefusalIn(reply payload.Raw) *Refusal {
	why, load := reply.Get("error"), reply.Get("load")
	if load.Get("cluster_retry").Truthy() {
		return Refuse(fmt.Errorf("%w: its cluster is not ready", job.ErrOverloaded))
	} else if why == nil && load.Get("minions") == nil {
		why = load.Get("error")
	}
	if why == nil {
		return nil
	}
	r := &Refusal{Message: why.String()}
	r.Exception, _ = why.Get("name").Text()
	r.Reason, _ = reply.Get("reason").Text()
	if text, ok := why.Get("message").Text(); ok {
		r.Message = text
	}
	return r
}

// MarshalPayload writes the reply. The reason stands beside the error, in which Salt takes no other field.
func (r *Refusal) MarshalPayload() (payload.Raw, error) {
	why := new(payload.Builder).Text("name", r.Exception).Text("message", r.Message).Build()
	return new(payload.Builder).Raw("error", why).Text("reason", r.Reason).Build(), nil
}

func (r *Refusal) Error() string {
	if cause := r.Unwrap(); cause != nil {
		return refusal.Explain(cause, r.Message).Error()
	}
	return fmt.Sprintf("the master answered %.80s: %.300q", cmp.Or(r.Exception, "with an error"), r.Message)
}

func (r *Refusal) Unwrap() error {
	unauthenticated := strings.HasSuffix(r.Exception, "AuthenticationError")
	switch cause := refusal.Err(r.Reason); {
	case cause != nil:
		return cause
	// Salt names the user only once it has checked the credentials.
	case r.Exception == "AuthorizationError", unauthenticated && strings.Contains(r.Message, "occurred for user"):
		return job.ErrDenied
	case unauthenticated:
		return job.ErrUnauthenticated
	case r.Exception == "SaltInvocationError":
		return job.ErrInvalid
	}
	return nil
}
