package target

import (
	"strings"

	"github.com/saltwire/saltwire/payload"
)

// Type says how a target's expression is read. Its values are Salt's tgt_type names.
type Type string

// The target types. The empty Type means TypeGlob.
const (
	TypeGlob        Type = "glob"
	TypePCRE        Type = "pcre"
	TypeList        Type = "list"
	TypeGrain       Type = "grain"
	TypeGrainPCRE   Type = "grain_pcre"
	TypePillar      Type = "pillar"
	TypePillarPCRE  Type = "pillar_pcre"
	TypePillarExact Type = "pillar_exact"
	TypeIPCIDR      Type = "ipcidr"
	TypeCompound    Type = "compound"
	TypeNodegroup   Type = "nodegroup"
)

// DefaultDelimiter separates the keys and the pattern of a grain or pillar target.
const DefaultDelimiter = ":"

// Target selects minions. The zero Target selects none.
type Target struct {
	Type Type
	// Expr is the expression, unless Words is set.
	Expr string
	// Words holds the ids of a list, or the words of a compound target. Only
	// this form of a compound target can have a space inside a word.
	Words []string
	// Delimiter replaces DefaultDelimiter in a grain or pillar target.
	Delimiter string
}

// Glob selects the ids that match a shell pattern, such as "web*".
func Glob(pattern string) Target { return Target{Type: TypeGlob, Expr: pattern} }

// PCRE selects the ids whose start matches a Python regular expression.
func PCRE(pattern string) Target { return Target{Type: TypePCRE, Expr: pattern} }

// List selects exactly these ids.
func List(ids ...string) Target {
	return Target{Type: TypeList, Words: append([]string{}, ids...)}
}

// Grain selects by a grain's path and a glob, such as "os:Deb*".
func Grain(expr string) Target { return Target{Type: TypeGrain, Expr: expr} }

// GrainPCRE selects by a grain's path and a regular expression.
func GrainPCRE(expr string) Target { return Target{Type: TypeGrainPCRE, Expr: expr} }

// Pillar selects by a path in the pillar and a glob, such as "app:role:web".
func Pillar(expr string) Target { return Target{Type: TypePillar, Expr: expr} }

// PillarPCRE selects by a path in the pillar and a regular expression.
func PillarPCRE(expr string) Target { return Target{Type: TypePillarPCRE, Expr: expr} }

// IPCIDR selects the minions that have an address, or one in a network such as "10.0.0.0/8".
func IPCIDR(expr string) Target { return Target{Type: TypeIPCIDR, Expr: expr} }

// Compound combines targets, as in "web* and not G@os:Windows".
func Compound(expr string) Target { return Target{Type: TypeCompound, Expr: expr} }

// Nodegroup selects a group that the master's configuration defines.
func Nodegroup(name string) Target { return Target{Type: TypeNodegroup, Expr: name} }

// Raw returns the value of a job's tgt field: a list of texts, or one text.
func (t Target) Raw() payload.Raw {
	if t.Words != nil {
		return payload.Texts(t.Words)
	}
	return payload.Text(t.Expr)
}

// String returns the expression as one would type it after the salt command's target flag.
func (t Target) String() string {
	switch {
	case t.Words == nil:
		return t.Expr
	case t.Type == TypeList:
		return strings.Join(t.Words, ",")
	default:
		return strings.Join(t.Words, " ")
	}
}
