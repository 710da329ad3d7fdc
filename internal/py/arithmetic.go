package py

import (
	"math"
	"math/big"
	"slices"
	"strings"
)

// maxBits bounds an integer, well above what Python prints.
const maxBits = 1 << 16

// unfitPair returns the error for an operator that does not apply to two values.
func unfitPair(op string, a, b Value) *Error {
	for _, v := range [...]Value{a, b} {
		switch v := v.(type) {
		case *Undefined:
			return v.Fault()
		case *Set, *View, Bytes, Foreign, interface{ HTML() string }:
			return Decline("the operator %s on a %s", op, TypeName(v))
		}
	}
	return Raise(TypeError, "'%s' is not supported between '%s' and '%s'", op, TypeName(a), TypeName(b))
}

// checkNumber declines NaN, of which containers tell one from another by its address.
func checkNumber(v Value) Value {
	if f, ok := v.(float64); ok && math.IsNaN(f) {
		panic(Decline("computing with NaN"))
	}
	return v
}

// Binary applies one of Python's + - * / // % and **.
func Binary(op string, a, b Value) Value {
	if IsNumber(a) && IsNumber(b) {
		_, aIsFloat := a.(float64)
		if _, bIsFloat := b.(float64); aIsFloat || bIsFloat {
			return checkNumber(floatOp(op, ToFloat(a), ToFloat(b)))
		}
		return intOp(op, a, b)
	}
	var result Value
	switch op {
	case "+":
		result = concatenate(a, b)
	case "*":
		if IsNumber(a) {
			a, b = b, a
		}
		result = repeat(a, b)
	case "%":
		if format, ok := AsText(a); ok {
			result = percent(format, b, a != Value(format))
		}
	}
	if result == nil {
		panic(unfitPair(op, a, b))
	}
	return result
}

var htmlEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&#39;", `"`, "&#34;")

// Escape makes a value safe for HTML, unless it says that it is.
func Escape(v Value) Markup {
	switch v := v.(type) {
	case Markup:
		return v
	case interface{ HTML() string }:
		return Markup(v.HTML())
	}
	text := htmlEscaper.Replace(Str(v))
	CheckSize(len(text))
	return Markup(text)
}

func concatenate(a, b Value) Value {
	s, aIsText := AsText(a)
	if t, bIsText := AsText(b); aIsText && bIsText {
		CheckSize(len(s) + len(t))
		_, aIsMarkup := a.(Markup)
		if _, bIsMarkup := b.(Markup); aIsMarkup || bIsMarkup {
			return Escape(a) + Escape(b)
		}
		return s + t
	}
	x, ok := AsItems(a)
	if y, _ := AsItems(b); ok && TypeName(a) == TypeName(b) {
		CheckItems(len(x) + len(y))
		return WithItems(a, slices.Concat(x, y))
	}
	return nil
}

// WithItems returns a list or a tuple, as like is.
func WithItems(like Value, items []Value) Value {
	if _, ok := like.(*Tuple); ok {
		return &Tuple{Items: items}
	}
	return &List{Items: items}
}

func repeat(v, count Value) Value {
	text, isText := AsText(v)
	items, hasItems := AsItems(v)
	if kind := TypeName(count); !isText && !hasItems || kind != "int" && kind != "bool" {
		return nil
	}
	n := max(0, NeedInt(count))
	if hasItems {
		CheckItems(Product(n, len(items)))
		return WithItems(v, slices.Repeat(items, n))
	}
	return Like(v, Repeat(text, n))
}

// Product multiplies two sizes without overflow.
func Product(a, b int) int { return int(min(int64(a)*int64(b), math.MaxInt32/2)) }

// Repeat returns n copies of a text, or none for n below 0.
func Repeat(s string, n int) string {
	CheckSize(Product(max(n, 0), len(s)))
	return strings.Repeat(s, max(n, 0))
}

// Like returns s as Markup if v is that, and otherwise as a string.
func Like(v Value, s string) Value {
	if _, ok := v.(Markup); ok {
		return Markup(s)
	}
	return s
}

// Unary applies Python's - or +, or abs.
func Unary(op string, v Value) Value {
	if !IsNumber(v) {
		panic(unfit(v, "bad operand type for "+op+": '%s'"))
	}
	f, isFloat := checkNumber(v).(float64)
	switch {
	case isFloat && (op == "-" || op == "abs" && math.Signbit(f)):
		return -f
	case isFloat:
		return f
	case op == "-" || op == "abs" && compareNumbers(v, int64(0)) < 0:
		return intOp("-", int64(0), v)
	}
	return intOp("+", int64(0), v)
}

func byZero() *Error { return Raise("ZeroDivisionError", "division by zero") }

func intOp(op string, a, b Value) Value {
	x, aIsSmall := AsInt(a)
	y, bIsSmall := AsInt(b)
	if aIsSmall && bIsSmall && x == int64(int32(x)) && y == int64(int32(y)) {
		switch {
		case op == "+":
			return x + y
		case op == "-":
			return x - y
		case op == "*":
			return x * y
		case op == "%" && x >= 0 && y > 0:
			return x % y
		case op == "//" && x >= 0 && y > 0:
			return x / y
		}
	}
	return bigOp(op, toBig(a), toBig(b))
}

func bigOp(op string, x, y *big.Int) Value {
	z := new(big.Int)
	switch {
	case op == "+":
		z.Add(x, y)
	case op == "-":
		z.Sub(x, y)
	case op == "*":
		z.Mul(x, y)
	case op == "**" && y.Sign() < 0:
		return floatPower(ToFloat(FromBig(x)), ToFloat(FromBig(y)))
	case op == "**":
		if x.BitLen() > 1 && (y.BitLen() > 20 || Product(x.BitLen()-1, int(y.Int64())) > maxBits) {
			panic(Exceed("an integer has more than %d bits", maxBits))
		}
		z.Exp(x, y, nil)
	case y.Sign() == 0:
		panic(byZero())
	case op == "/":
		f, _ := new(big.Rat).SetFrac(x, y).Float64()
		if math.IsInf(f, 0) {
			panic(Raise(OverflowError, "integer division result too large for a float"))
		}
		if (x.Sign() < 0) != (y.Sign() < 0) {
			f = math.Copysign(f, -1)
		}
		return f
	default:
		_, rest := z.QuoRem(x, y, new(big.Int))
		if rest.Sign() != 0 && rest.Sign() != y.Sign() {
			z.Sub(z, big.NewInt(1))
			rest.Add(rest, y)
		}
		if op == "%" {
			z = rest
		}
	}
	if z.BitLen() > maxBits {
		panic(Exceed("an integer has more than %d bits", maxBits))
	}
	return FromBig(z)
}

func floatOp(op string, x, y float64) float64 {
	switch op {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "**":
		return floatPower(x, y)
	}
	if y == 0 {
		panic(byZero())
	} else if op == "/" {
		return x / y
	}
	rest := math.Mod(x, y)
	quotient := (x - rest) / y
	if rest == 0 {
		rest = math.Copysign(0, y)
	} else if (rest < 0) != (y < 0) {
		rest, quotient = rest+y, quotient-1
	}
	switch floor := math.Floor(quotient); {
	case op == "%":
		return rest
	case quotient == 0:
		return math.Copysign(0, x/y)
	case quotient-floor > 0.5:
		return floor + 1
	default:
		return floor
	}
}

// floatPower gives only the results that every C library rounds alike.
func floatPower(x, y float64) float64 {
	if x == 0 && y < 0 && !math.IsInf(y, 0) {
		panic(byZero())
	}
	if y == math.Trunc(y) && math.Abs(y) <= 64 && !math.IsInf(x, 0) && !math.IsNaN(x) {
		if x == 0 {
			return math.Pow(x, y)
		}
		exact := big.NewFloat(1).SetPrec(4096)
		for range int(math.Abs(y)) {
			exact.Mul(exact, big.NewFloat(x))
		}
		if y < 0 {
			exact.Quo(big.NewFloat(1), exact)
		}
		f, _ := exact.Float64()
		if size := math.Abs(f); size > 1e-290 && size < 1e300 {
			if miss, _ := exact.Sub(exact, big.NewFloat(f)).Float64(); math.Abs(miss) < 0.45*(size-math.Nextafter(size, 0)) {
				return f
			}
		}
	}
	panic(Decline("a power whose last digit depends on the C library"))
}
