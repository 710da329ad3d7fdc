package py

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// textMethod returns nil if text has no such method. The method format is the template's to supply.
func textMethod(name string) method {
	switch name {
	case "lower", "upper", "title", "capitalize", "swapcase":
		return recaseMethod
	case "strip", "lstrip", "rstrip":
		return stripMethod
	case "split", "rsplit", "splitlines":
		return splitMethod
	case "partition", "rpartition":
		return partitionMethod
	case "startswith", "endswith", "find", "rfind", "index", "rindex", "count":
		return searchMethod
	case "ljust", "rjust", "center", "zfill":
		return padMethod
	case "isdigit", "isdecimal", "isnumeric", "isalpha", "isalnum", "isspace", "islower", "isupper", "isascii":
		return classMethod
	case "join", "replace", "removeprefix", "removesuffix", "encode":
		return editMethod
	case "casefold", "expandtabs", "format", "format_map", "isidentifier", "isprintable", "istitle", "maketrans", "translate":
		return lacking
	}
	return nil
}

func recaseMethod(self Value, name string, a Args) Value {
	a.Only(0, 0)
	switch s := Str(self); name {
	case "lower":
		return Like(self, Lower(s))
	case "upper":
		return Like(self, Upper(s))
	case "title":
		return Like(self, titled(s, func(before rune) bool { return before < 0 || !isCased(before) }))
	case "capitalize":
		return Like(self, titled(s, func(before rune) bool { return before < 0 }))
	default:
		return Like(self, recase(s, func(_, r rune) int {
			if unicode.IsTitle(r) {
				lacking(self, name, a)
			} else if isUpper(r) {
				return unicode.LowerCase
			}
			return unicode.UpperCase
		}))
	}
}

func stripMethod(self Value, name string, a Args) Value {
	s, drop := Str(self), IsSpace
	if chars := a.Only(0, 1)[0]; chars != nil {
		set := NeedText(chars)
		drop = func(r rune) bool { return strings.ContainsRune(set, r) }
	}
	if name != "rstrip" {
		s = strings.TrimLeftFunc(s, drop)
	}
	if name != "lstrip" {
		s = strings.TrimRightFunc(s, drop)
	}
	return Like(self, s)
}

func likeEach(self Value, parts ...string) []Value {
	items := make([]Value, len(parts))
	for i, part := range parts {
		items[i] = Like(self, part)
	}
	return items
}

// NeedFlag returns a switch that only some releases of Python take as anything but an integer.
func NeedFlag(v Value) bool {
	n, ok := AsInt(v)
	if !ok || n != int64(int32(n)) {
		panic(Decline("a %s in the place of true or false", TypeName(v)))
	}
	return n != 0
}

func splitMethod(self Value, name string, a Args) Value {
	if name == "splitlines" {
		return &List{Items: likeEach(self, Lines(Str(self), NeedFlag(a.Bind("keepends", false)[0]))...)}
	}
	p := a.Bind("sep", nil, "maxsplit", int64(-1))
	return &List{Items: likeEach(self, split(Str(self), p[0], NeedInt(p[1]), name == "rsplit")...)}
}

func partitionMethod(self Value, name string, a Args) Value {
	separator := NeedText(a.Only(1, 1)[0])
	parts := split(Str(self), separator, 1, name == "rpartition")
	switch {
	case len(parts) == 2:
		items := likeEach(self, parts[0], separator, parts[1])
		if _, isMarkup := self.(Markup); !isMarkup {
			items[1] = a.Pos[0] // the very object, which may be Markup
		}
		return NewTuple(items...)
	case name == "rpartition":
		return NewTuple(likeEach(self, "", "", parts[0])...)
	}
	return NewTuple(likeEach(self, parts[0], "", "")...)
}

func searchMethod(self Value, name string, a Args) Value {
	p, s := a.Only(1, 3), Str(self)
	start, inside := 0, true
	if p[1] != nil || p[2] != nil {
		n := Len(s)
		start = bound(p[1], 0, n, 0, n+1)
		inside, s = start <= bound(p[2], n, n, 0, n), Str(Slice(s, p[1], p[2], nil))
	}
	if name == "startswith" || name == "endswith" {
		choices := p[:1]
		if tuple, ok := p[0].(*Tuple); ok {
			choices = tuple.Items
		}
		for _, choice := range choices {
			if part := NeedText(choice); inside && (name == "startswith" && strings.HasPrefix(s, part) || name == "endswith" && strings.HasSuffix(s, part)) {
				return true
			}
		}
		return false
	}
	part := NeedText(p[0])
	at := strings.Index(s, part)
	if name[0] == 'r' {
		at = strings.LastIndex(s, part)
	}
	switch {
	case name == "count" && inside:
		return int64(strings.Count(s, part))
	case name == "count":
		return int64(0)
	case inside && at >= 0:
		return int64(start + utf8.RuneCountInString(s[:at]))
	case strings.HasSuffix(name, "index"):
		panic(Raise(ValueError, "substring not found"))
	}
	return int64(-1)
}

func padMethod(self Value, name string, a Args) Value {
	s, fill := Str(self), " "
	width := NeedInt(a.Only(1, 2)[0])
	room := max(0, width-Len(s))
	if name == "zfill" {
		a.Only(1, 1)
		sign := 0
		if strings.HasPrefix(s, "-") || strings.HasPrefix(s, "+") {
			sign = 1
		}
		return Like(self, s[:sign]+Repeat("0", room)+s[sign:])
	}
	if len(a.Pos) > 1 {
		if fill = argumentOf(self, a.Pos[1]); Len(fill) != 1 {
			panic(Raise(TypeError, "the fill character must be exactly one character long"))
		}
	}
	left := 0
	switch name {
	case "rjust":
		left = room
	case "center":
		left = room/2 + room&width&1
	}
	return Like(self, Repeat(fill, left)+s+Repeat(fill, room-left))
}

// argumentOf returns a text that is to become part of self, which Markup escapes.
func argumentOf(self, v Value) string {
	if _, ok := self.(Markup); ok {
		return string(Escape(v))
	}
	return NeedText(v)
}

func classMethod(self Value, name string, a Args) Value {
	a.Only(0, 0)
	s := Str(self)
	switch name {
	case "islower":
		return isOnly(s, isLower)
	case "isupper":
		return isOnly(s, isUpper)
	case "isascii":
		return utf8.RuneCountInString(s) == len(s)
	}
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		switch {
		case name == "isspace":
			return !IsSpace(r)
		case name == "isalpha":
			return !unicode.IsLetter(r)
		case name == "isalnum":
			return !unicode.IsLetter(r) && !unicode.IsNumber(r)
		case name != "isdecimal" && !unicode.IsDigit(r) && (unicode.IsNumber(r) || unicode.Is(unicode.Han, r)):
			panic(Decline("%s of %q", name, r))
		}
		return !unicode.IsDigit(r)
	})
}

func editMethod(self Value, name string, a Args) Value {
	switch s := Str(self); name {
	case "join":
		return Like(self, JoinText(s, &List{Items: Collect(a.Only(1, 1)[0])}, func(v Value) string { return argumentOf(self, v) }))
	case "removeprefix":
		return Like(self, strings.TrimPrefix(s, NeedText(positional(a).Only(1, 1)[0])))
	case "removesuffix":
		return Like(self, strings.TrimSuffix(s, NeedText(positional(a).Only(1, 1)[0])))
	case "encode":
		needUTF8(a)
		return Bytes(s)
	default:
		p, count := positional(a).Only(2, 3), -1
		if len(a.Pos) > 2 {
			count = NeedInt(p[2])
		}
		return Like(self, Replace(s, NeedText(p[0]), argumentOf(self, p[1]), count))
	}
}

// positional declines named arguments where only some releases take them.
func positional(a Args) Args {
	if a.Named != nil {
		panic(Decline("the keyword %s here", Str(a.Named.Keys()[0])))
	}
	return a
}

func needUTF8(a Args) {
	p := a.Bind("encoding", "utf-8", "errors", "strict")
	if name := strings.ToLower(NeedText(p[0])); name != "utf-8" && name != "utf8" || NeedText(p[1]) != "strict" {
		panic(Decline("an encoding other than strict UTF-8"))
	}
}

func decodeMethod(self Value, _ string, a Args) Value {
	needUTF8(a)
	return Decode(self)
}

// Decode returns Bytes as text, and any other value as it is.
func Decode(v Value) Value {
	b, ok := v.(Bytes)
	if !ok {
		return v
	} else if !utf8.ValidString(string(b)) {
		panic(Raise("UnicodeDecodeError", "the bytes are not UTF-8"))
	}
	return string(b)
}
