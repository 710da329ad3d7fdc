package syntax

import "github.com/saltwire/saltwire/internal/py"

// Expr is an expression. Its kind says which fields count.
type Expr struct {
	Kind ExprKind
	Line int
	// Name is that of a variable, attribute, filter, test or operator.
	Name  string
	Value py.Value
	// Parts are the operands, in the order in which Jinja's compiler visits them. An absent one is nil.
	Parts []*Expr
	// Names are the operators of a comparison, or the keywords of a call.
	Names []string
	depth int
}

// ExprKind is the kind of an expression.
type ExprKind uint8

// The kinds of expression.
const (
	Const     ExprKind = iota // Value
	Load                      // the variable Name
	Store                     // the variable Name, as a target
	Param                     // the variable Name, as a parameter
	StoreAttr                 // Parts[0].Name of a namespace, as a target
	Tuple
	List
	Dict    // keys and values in turn
	Unary   // Name is "-", "+" or "not"
	Binary  // Name is an arithmetic operator, "and" or "or"
	Concat  // "~"
	Compare // Names has an operator between each two Parts
	Cond    // the condition, the value, and the other value or nil
	Attr    // Parts[0].Name
	Item    // Parts[0][Parts[1]]
	Slice   // the value, start, stop and step
	// Call, Filter and Test have the function or the value, then the arguments by position,
	// those for Names, "*" and "**". The value of a block's filter is nil.
	Call
	Filter
	Test
)

// Args returns the arguments of a Call, Filter or Test.
func (e *Expr) Args() (positional, named []*Expr, star, stars *Expr) {
	end := len(e.Parts) - 2
	split := end - len(e.Names)
	return e.Parts[1:split], e.Parts[split:end], e.Parts[end], e.Parts[end+1]
}

// Stmt is a statement. Its kind says which fields count.
type Stmt struct {
	Kind StmtKind
	Line int
	// Name is that of a macro, a block or a module, or the content of Text.
	Name string
	// Targets are what is assigned to, or the parameters of a macro.
	Targets []*Expr
	// Values are what is assigned, or the defaults of the last parameters.
	Values []*Expr
	// Expr is the statement's main expression, and Test the filter of a loop.
	Expr, Test *Expr
	Body, Else []*Stmt
	// Imports has, for From, each name and then its alias.
	Imports []string

	Recursive, Scoped, Required, WithContext, IgnoreMissing bool
}

// StmtKind is the kind of a statement.
type StmtKind uint8

// The kinds of statement.
const (
	Text StmtKind = iota
	Print
	Do
	If     // Body has a Branch for the "if" and for each "elif"
	Branch // Expr and Body
	For
	Break
	Continue
	Set
	SetBlock // Expr is a filter or nil
	With
	FilterBlock
	Macro
	CallBlock
	Block
	Extends
	Include
	Import
	From
	Autoescape
)

// Walk calls visit for e and all below it.
func (e *Expr) Walk(visit func(*Expr)) {
	if e != nil {
		visit(e)
		for _, part := range e.Parts {
			part.Walk(visit)
		}
	}
}

// Walk visits statements and expressions in Jinja's order. It enters a statement if enter returns true.
func Walk(body []*Stmt, enter func(*Stmt) bool, visit func(*Expr)) {
	for _, s := range body {
		if !enter(s) {
			continue
		}
		if s.Kind == CallBlock {
			s.Expr.Walk(visit)
		}
		for _, list := range [...][]*Expr{s.Targets, s.Values} {
			for _, e := range list {
				e.Walk(visit)
			}
		}
		if s.Kind != CallBlock && s.Kind != FilterBlock {
			s.Expr.Walk(visit)
		}
		Walk(s.Body, enter, visit)
		Walk(s.Else, enter, visit)
		if s.Test.Walk(visit); s.Kind == FilterBlock {
			s.Expr.Walk(visit)
		}
	}
}
