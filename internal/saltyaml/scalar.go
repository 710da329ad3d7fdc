package saltyaml

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/saltwire/saltwire/internal/py"
)

// maxDigits is below the limits of Python, and of its YAML, on the text of an integer.
const maxDigits = 2000

// The integer and floating-point forms of YAML 1.1.
var (
	intForm = regexp.MustCompile(`^[-+]?(?:0b[01_]+|0x[[:xdigit:]_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)$`)

	floatForm = regexp.MustCompile(`^(?:(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?` +
		`|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$`)

	decimalForm = regexp.MustCompile(`^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$`)
)

func (p *parser) scalar(t token, tag string) node {
	n := node{text: t.text, line: t.line}
	var err error
	switch resolved := tag == "!" || tag == "" && t.kind == tPlain; {
	case resolved && (t.text == "<<" || t.text == "="):
		n.value, n.special = t.text, t.text
	case resolved && strings.HasSuffix(t.text, "\n"):
		err = fmt.Errorf("the tag ! on a text that ends in a line break: %w", ErrUnsupported)
	case resolved:
		n.value, err = plain(t.text)
	case tag == "":
		n.value = t.text
	default:
		n.value, err = tagged(shortTag(tag), t.text)
	}
	if err != nil {
		panic(p.badValue(t.line, "%w", err))
	}
	return n
}

func shortTag(tag string) string {
	if name, ok := strings.CutPrefix(tag, standardTag); ok {
		return "!!" + name
	} else if strings.HasPrefix(tag, "!!") {
		return "!<" + tag + ">"
	}
	return tag
}

func plain(text string) (py.Value, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil //nolint:nilnil // Null is a value.
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, nil
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, nil
	}
	if c := text[0]; c-'0' >= 10 && c != '+' && c != '-' && c != '.' || strings.Count(text, ".") > 1 {
		return text, nil
	}
	if len(text) < 19 && (text[0] != '0' || text == "0") && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' }) {
		return strconv.ParseInt(text, 10, 64)
	}
	if intForm.MatchString(text) {
		return integer(text)
	}
	if floatForm.MatchString(text) {
		return float(text)
	}
	return text, nil
}

// tagged reads a number only in a form that also needs no tag, as Python's own take many more.
func tagged(tag, text string) (py.Value, error) {
	switch tag {
	case "!!str", "!!python/unicode", "!!timestamp":
		return text, nil
	case "!!null":
		return plain("")
	case "!!int":
		if intForm.MatchString(text) || decimalForm.MatchString(text) && text[0] == '0' && !strings.ContainsAny(text, ".eE") {
			return integer(text)
		}
	case "!!float":
		if floatForm.MatchString(text) || decimalForm.MatchString(text) {
			return float(text)
		}
	case "!!bool":
		if v, _ := plain(strings.ToLower(text)); v == true || v == false {
			return v, nil
		}
		return nil, fmt.Errorf("%.40q is not true or false", text)
	case "!!binary":
		// Salt pads by a length that includes the white space.
		padded := text + strings.Repeat("=", -len(text)&3)
		digits := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "").Replace(padded)
		bare := strings.TrimRight(digits, "=")
		if data, err := base64.RawStdEncoding.DecodeString(bare); err == nil && len(digits)-len(bare) >= -len(bare)&3 {
			return py.Bytes(data), nil
		}
	default:
		return nil, fmt.Errorf("tag %s: %w", tag, ErrUnsupported)
	}
	return nil, fmt.Errorf("%s %.40q: %w", tag, text, ErrUnsupported)
}

func cutSign(text string) (digits string, negative bool) {
	text = strings.ReplaceAll(text, "_", "")
	if digits, negative = strings.CutPrefix(text, "-"); negative {
		return digits, true
	}
	return strings.TrimPrefix(text, "+"), false
}

func integer(text string) (py.Value, error) {
	if len(text) > maxDigits {
		return nil, fmt.Errorf("an integer of more than %d digits: %w", maxDigits, ErrUnsupported)
	}
	// Salt strips leading zeros, so a number is octal only behind a sign or a "_".
	if strings.HasPrefix(text, "0") && !strings.HasPrefix(text, "0b") && !strings.HasPrefix(text, "0x") {
		text = cmp.Or(strings.TrimLeft(text, "0"), "0")
	}
	digits, negative := cutSign(text)
	n := new(big.Int)
	for part := range strings.SplitSeq(digits, ":") {
		base := 0 // By prefix, as in Go.
		if part != digits {
			base = 10
		}
		place, ok := new(big.Int).SetString(part, base)
		if !ok {
			return nil, fmt.Errorf("%.40q is not an integer", text)
		}
		n.Mul(n, big.NewInt(60)).Add(n, place)
	}
	if negative {
		n.Neg(n)
	}
	return py.FromBig(n), nil
}

func float(text string) (py.Value, error) {
	digits, negative := cutSign(strings.ToLower(text))
	if digits == ".inf" || digits == ".nan" {
		digits = digits[1:]
	}
	sum, scale := 0.0, 1.0
	for _, part := range slices.Backward(strings.Split(digits, ":")) {
		place, err := strconv.ParseFloat(part, 64)
		if err != nil && !errors.Is(err, strconv.ErrRange) {
			return nil, fmt.Errorf("%.40q is not a number", text)
		}
		sum += float64(place * scale) // The conversion rules out a fused multiply-add.
		scale *= 60
	}
	if negative {
		sum = math.Copysign(sum, -1)
	}
	return sum, nil
}
