package py

import (
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode"

	"github.com/saltwire/saltwire/internal/lazy"
)

var (
	floatText = lazy.Regexp(`^(?i)[-+]?(?:(?:\d(?:_?\d)*(?:\.(?:\d(?:_?\d)*)?)?|\.\d(?:_?\d)*)(?:e[-+]?\d(?:_?\d)*)?|inf|infinity|nan)$`)
	digitText = lazy.Regexp(`^[[:alnum:]](?:_?[[:alnum:]])*$`)
)

// numberText prepares a text for int or float, which take the digits of every script.
func numberText(v Value) (string, bool) {
	if _, ok := v.(Bytes); ok {
		panic(Decline("bytes as a number"))
	}
	s, ok := AsText(v)
	if strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsDigit(r) }) {
		panic(Decline("a number in digits other than ASCII's"))
	}
	return strings.TrimSpace(s), ok
}

// ToFloat is Python's float.
func ToFloat(v Value) float64 {
	if n, ok := AsInt(v); ok {
		return float64(n)
	}
	switch v := v.(type) {
	case float64:
		return v
	case *big.Int:
		f, _ := v.Float64()
		if math.IsInf(f, 0) {
			panic(Raise(OverflowError, "int too large to convert to float"))
		}
		return f
	}
	s, ok := numberText(v)
	if !ok {
		panic(unfit(v, "float() takes a string or a number, not '%s'"))
	} else if !floatText().MatchString(s) {
		panic(Raise(ValueError, "could not convert string to float: %.40q", s))
	} else if strings.HasSuffix(strings.ToLower(s), "nan") {
		checkNumber(math.NaN())
	}
	f, _ := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64) // out of range is infinite
	return f
}

// ToInt is Python's int.
func ToInt(v Value) Value {
	if f, ok := v.(float64); ok {
		if math.IsInf(f, 0) {
			panic(Raise(OverflowError, "cannot convert float infinity to integer"))
		}
		checkNumber(f)
		n, _ := big.NewFloat(f).Int(nil)
		return FromBig(n)
	}
	if IsNumber(v) {
		return Unary("+", v)
	}
	s, ok := numberText(v)
	if !ok {
		panic(unfit(v, "int() takes a string or a number, not '%s'"))
	}
	n := ParseInt(s, 10)
	if n == nil {
		panic(Raise(ValueError, "invalid literal for int(): %.40q", s))
	}
	return n
}

// ParseInt is Python's int(text, base). It returns nil where that raises a ValueError.
func ParseInt(text string, base int) Value {
	s, _ := numberText(text)
	if len(s) > maxDigits {
		panic(Decline("an integer of more than %d digits", maxDigits))
	}
	if n, err := strconv.ParseInt(s, 10, 64); err == nil && base == 10 {
		return n
	}
	sign := ""
	if s != "" && (s[0] == '-' || s[0] == '+') {
		sign, s = s[:1], s[1:]
	}
	if len(s) > 2 && s[0] == '0' {
		if named := [...]int{0, 2, 8, 16}[1+strings.IndexByte("box", s[1]|0x20)]; named != 0 && (base == 0 || base == named) {
			base, s = named, strings.TrimPrefix(s[2:], "_")
		}
	}
	if base == 0 && (!strings.HasPrefix(s, "0") || strings.Trim(s, "0_") == "") {
		base = 10
	}
	if base < 2 || base > 36 || !digitText().MatchString(s) {
		return nil
	}
	n, ok := new(big.Int).SetString(sign+strings.ReplaceAll(s, "_", ""), base)
	if !ok {
		return nil
	}
	return FromBig(n)
}

// Round is Python's round, which takes halves to the even side.
func Round(v, places Value) Value {
	if !IsNumber(v) {
		panic(unfit(v, "type %s cannot be rounded"))
	}
	f, isFloat := checkNumber(v).(float64)
	switch {
	case places == nil && isFloat:
		return ToInt(math.RoundToEven(f))
	case places != nil && NeedInt(places) < 0:
		return roundToTens(v, -NeedInt(places))
	case !isFloat:
		return ToInt(v)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'f', min(NeedInt(places), 400), 64), 64)
	return rounded
}

func roundToTens(v Value, zeros int) Value {
	if zeros > 300 || Compare(">", Unary("abs", v), 1e300) {
		panic(Decline("rounding at the limits of a float"))
	}
	unit, whole := Binary("**", int64(10), int64(zeros)), ToInt(Unary("abs", v))
	units := Binary("//", whole, unit)
	// Every half is a whole number, so a fraction only says on which side of it v lies.
	order := compareNumbers(Binary("*", Binary("%", whole, unit), int64(2)), unit)
	if order > 0 || order == 0 && (!Equal(whole, Unary("abs", v)) || Truthy(Binary("%", units, int64(2)))) {
		units = Binary("+", units, int64(1))
	}
	rounded := Binary("*", units, unit)
	if f, ok := v.(float64); ok {
		return math.Copysign(ToFloat(rounded), f)
	} else if Compare("<", v, int64(0)) {
		return Unary("-", rounded)
	}
	return rounded
}
