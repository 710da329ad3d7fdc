package job

import (
	"fmt"
	"log/slog"
)

// Credentials prove who sends a request. The first of Token, Eauth and Key that
// is set counts, and only that one is sent. With none set, a master refuses the
// request. Printing or logging them never shows a secret.
type Credentials struct {
	// Token comes from an earlier login.
	Token string
	// Eauth names a back end in the master's external_auth, which checks User and Password.
	Eauth    string
	User     string
	Password string
	// Key is the content of the file .<user>_key in the master's cache folder.
	Key string
}

// Format prints the credentials without their secrets.
func (c Credentials) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "credentials of %q", c.User)
}

// LogValue hides the secrets from log/slog.
func (c Credentials) LogValue() slog.Value { return slog.StringValue(fmt.Sprint(c)) }
