package sls

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
	"strings"
	"time"

	"github.com/saltwire/saltwire/internal/clock"
	"github.com/saltwire/saltwire/internal/jinja"
	"github.com/saltwire/saltwire/internal/lookup"
	"github.com/saltwire/saltwire/internal/py"
)

func textFilters() map[string]jinja.Filter {
	date := with(formatDate, "format", "%Y-%m-%d")
	return map[string]jinja.Filter{
		"to_bool": jinja.Plain(toBool), "to_num": jinja.Plain(toNumber), "str_to_num": jinja.Plain(toNumber),
		"to_bytes": func(_ *jinja.Run, v py.Value, a py.Args) py.Value {
			if len(a.Pos) > 0 || a.Named != nil {
				panic(py.Decline("to_bytes with an encoding"))
			}
			return py.Bytes(bytesOf(v))
		},
		"is_hex":              jinja.Plain(isHex),
		"contains_whitespace": jinja.Plain(func(v py.Value) bool { return anyOf(py.Iter(v), is("isspace")) }),
		"to_snake_case":       jinja.Plain(snakeCase),
		"to_camelcase":        with(camelCase, "uppercamel", false),
		"quote":               jinja.Plain(shellQuote),
		"uuid":                jinja.Plain(uuid),
		"path_join": func(_ *jinja.Run, v py.Value, a py.Args) py.Value {
			py.Args{Named: a.Named}.Bind("use_posixpath", false)
			return pathJoin(v, a.Pos...)
		},
		"strftime": date, "date_format": date,

		"base64_encode": jinja.Plain(base64Encode), "base64_decode": jinja.Plain(base64Decode),
		"md5": jinja.Plain(digest(md5.New)), "sha1": jinja.Plain(digest(sha1.New)),
		"sha256": jinja.Plain(digest(sha256.New)), "sha512": jinja.Plain(digest(sha512.New)),
		"hmac_compute": with(func(v py.Value, p []py.Value) py.Value { return hex.EncodeToString(sign(v, p[0])) }, "shared_secret", py.Required),
		"hmac": with(func(v py.Value, p []py.Value) py.Value {
			return hmac.Equal(base64.StdEncoding.AppendEncode(nil, sign(v, p[0])), bytesOf(p[1]))
		}, "shared_secret", py.Required, "challenge_hmac", py.Required),
	}
}

func hashFunction(name string) function {
	f := map[string]func(py.Value) py.Value{
		"base64_b64encode": base64Encode, "base64_b64decode": base64Decode,
		"md5_digest": digest(md5.New), "sha256_digest": digest(sha256.New), "sha512_digest": digest(sha512.New),
	}[name]
	if f == nil {
		return nil
	}
	return unary("instr", f)
}

func bytesOf(v py.Value) []byte {
	if b, ok := v.(py.Bytes); ok {
		return []byte(b)
	}
	return []byte(py.NeedText(v))
}

func digest(newHash func() hash.Hash) func(py.Value) py.Value {
	return func(v py.Value) py.Value {
		h := newHash()
		h.Write(bytesOf(v))
		return hex.EncodeToString(h.Sum(nil))
	}
}

func sign(message, secret py.Value) []byte {
	mac := hmac.New(sha256.New, bytesOf(secret))
	mac.Write(bytesOf(message))
	return mac.Sum(nil)
}

func base64Encode(v py.Value) py.Value {
	text := base64.StdEncoding.EncodeToString(bytesOf(v))
	py.CheckSize(len(text))
	return text
}

func base64Decode(v py.Value) py.Value {
	data, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(string(bytesOf(v)), " ", ""))
	if err != nil {
		panic(py.Decline("base64 that is not well formed")) // of which Python takes some
	}
	return py.TextOrBytes(string(data))
}

// uuid is version 5, in Salt's namespace.
func uuid(v py.Value) string {
	sum := sha1.Sum([]byte("\x91\x63\x3e\xbf\x1c\x86\x5e\x33\x93\x5a\x28\x06\x1f\x4b\x48\x0e" + py.NeedText(v)))
	sum[6], sum[8] = sum[6]&0x0f|0x50, sum[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func toBool(v py.Value) bool {
	if text, ok := py.AsText(v); ok {
		return slices.Contains([]string{"yes", "1", "true"}, py.Lower(text))
	} else if kind := py.TypeName(v); kind == "int" || kind == "bool" {
		return py.Compare(">", v, int64(0))
	}
	return !isHashable(v) && py.Len(v) > 0
}

func toNumber(v py.Value) (n py.Value) {
	if py.Catch(func() { n = py.ToInt(v) }, py.ValueError) && py.Catch(func() { n = py.ToFloat(v) }, py.ValueError) {
		return v
	}
	return n
}

func isHex(v py.Value) bool {
	text, ok := py.AsText(v)
	if _, isBytes := v.(py.Bytes); isBytes {
		py.NeedText(v)
	}
	return ok && py.ParseInt(text, 16) != nil
}

func is(method string) func(py.Value) bool {
	return func(v py.Value) bool { return py.Truthy(py.CallMethod(v, method)) }
}

// needString declines what Salt's functions for text may also get somewhere with.
func needString(v py.Value) string {
	if _, ok := v.(string); !ok && v != nil && !py.IsNumber(v) && py.TypeName(v) != "Undefined" {
		panic(py.Decline("a %s in the place of text", py.TypeName(v)))
	}
	return py.NeedText(v)
}

func snakeCase(v py.Value) string {
	letters, isLower := py.Collect(needString(v)), is("islower")
	if len(letters) == 0 {
		panic(py.Raise(py.IndexError, "string index out of range"))
	}
	var out strings.Builder
	for i, letter := range letters {
		if i > 0 && is("isupper")(letter) && (isLower(letters[i-1]) || i+1 < len(letters) && isLower(letters[i+1])) {
			out.WriteByte('_')
		}
		out.WriteString(py.Lower(py.Str(letter)))
	}
	return out.String()
}

func camelCase(v py.Value, p []py.Value) py.Value {
	words := strings.Split(needString(v), "_")
	for i, word := range words {
		if i > 0 || py.Truthy(p[0]) {
			words[i] = py.Str(py.CallMethod(word, "capitalize"))
		}
	}
	return strings.Join(words, "")
}

func shellQuote(v py.Value) py.Value {
	if !py.Truthy(v) {
		return "''"
	}
	isSafe := func(r rune) bool {
		return r|0x20 >= 'a' && r|0x20 <= 'z' || strings.ContainsRune("0123456789_@%+=:,./-", r)
	}
	if strings.TrimFunc(py.NeedText(v), isSafe) == "" {
		return v
	}
	return py.Binary("+", py.Binary("+", "'", py.CallMethod(v, "replace", "'", `'"'"'`)), "'")
}

// pathJoin is Salt's, in which no later part starts afresh or climbs out.
func pathJoin(first py.Value, more ...py.Value) string {
	joined := lookup.NormalPath(needPath(first))
	for _, part := range more {
		names := strings.Split(strings.ReplaceAll(strings.TrimLeft(lookup.NormalPath(needPath(part)), "/"), `\`, "/"), "/")
		for len(names) > 0 && names[0] == ".." {
			names = names[1:]
		}
		joined = lookup.JoinPaths(joined, strings.Join(names, "/"))
	}
	return lookup.NormalPath(joined)
}

// formatDate takes None for now, or the seconds since 1970, and writes the host's local time.
func formatDate(v py.Value, p []py.Value) py.Value {
	t := time.Now()
	if seconds, ok := v.(int64); ok && seconds >= 0 && seconds < 1<<32 {
		t = time.Unix(seconds, 0)
	} else if v != nil {
		panic(py.Decline("strftime of the %s %.40s", py.TypeName(v), py.Str(v)))
	}
	text, err := clock.Format(t, needString(p[0]))
	if err != nil {
		panic(py.Decline("this strftime (%w)", err))
	}
	return text
}
