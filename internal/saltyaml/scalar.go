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

	"go.yaml.in/yaml/v3"
)

// maxDigits is Python's limit on the text of an integer.
const maxDigits = 4300

// The integer and floating-point forms of YAML 1.1.
var (
	intForm = regexp.MustCompile(`^[-+]?(?:0b[01_]+|0x[[:xdigit:]_]+|0[0-7_]*|[1-9][\d_]*(?::[0-5]?\d)*)$`)

	floatForm = regexp.MustCompile(`^(?:(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?` +
		`|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$`)
)

func isPlain(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Style == 0 }

func scalar(n *yaml.Node) (any, error) {
	switch {
	case isPlain(n):
		return plain(n.Value)
	case n.Style&yaml.TaggedStyle != 0:
		return tagged(n.Tag, n.Value)
	}
	return n.Value, nil
}

func plain(text string) (any, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil //nolint:nilnil // Null is a value.
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, nil
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, nil
	case "=", "<<":
		return nil, fmt.Errorf("%s needs quotes as a value", text)
	}
	if strings.IndexByte("+-.0123456789", text[0]) >= 0 {
		if intForm.MatchString(text) {
			return integer(text)
		}
		if floatForm.MatchString(text) {
			return float(text)
		}
	}
	return text, nil
}

func tagged(tag, text string) (any, error) {
	switch tag {
	case "!!str", "!!python/unicode", "!!timestamp":
		return text, nil
	case "!!null":
		return plain("")
	case "!!int":
		return integer(text)
	case "!!float":
		return float(text)
	case "!!bool":
		if v, _ := plain(strings.ToLower(text)); v == true || v == false {
			return v, nil
		}
		return nil, fmt.Errorf("%.40q is not true or false", text)
	case "!!binary":
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
		if err != nil {
			return nil, fmt.Errorf("!!binary with %w: %w", err, ErrUnsupported)
		}
		return data, nil
	}
	return nil, fmt.Errorf("tag %s: %w", tag, ErrUnsupported)
}

func cutSign(text string) (digits string, negative bool) {
	text = strings.ReplaceAll(text, "_", "")
	if digits, negative = strings.CutPrefix(text, "-"); negative {
		return digits, true
	}
	return strings.TrimPrefix(text, "+"), false
}

func integer(text string) (any, error) {
	if len(text) > maxDigits {
		return nil, fmt.Errorf("an integer has more than %d digits", maxDigits)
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
	switch {
	case n.IsInt64():
		return n.Int64(), nil
	case n.IsUint64():
		return n.Uint64(), nil
	}
	return n.String(), nil
}

func float(text string) (any, error) {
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
