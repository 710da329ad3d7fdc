package output

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// pieces cuts a text into runs of spaces and words. A word also ends after a hyphen that has two letters on each side.
func pieces(text []rune) (all [][]rune) {
	letter := func(i int) bool { return i >= 0 && i < len(text) && (unicode.IsLetter(text[i]) || text[i] == '_') }
	hyphen := func(i int) bool { return i >= 0 && i < len(text) && text[i] == '-' }
	for start, i := 0, 1; i <= len(text); i++ {
		before := hyphen(i-1) && letter(i-2) && (letter(i-3) || hyphen(i-3) && letter(i-4))
		after := letter(i) && (letter(i+1) || hyphen(i+1) && letter(i+2))
		if i == len(text) || (text[i] == ' ') != (text[i-1] == ' ') || before && after {
			all, start = append(all, text[start:i]), i
		}
	}
	return all
}

// fill breaks a text into lines as Python's module textwrap does.
func fill(text string, width int) (lines []string) {
	words := pieces([]rune(strings.Join(strings.Split(text, "\n"), " ")))
	for len(words) > 0 {
		if words[0][0] == ' ' && lines != nil {
			words = words[1:]
		}
		var line []rune
		for ; len(words) > 0 && len(line)+len(words[0]) <= width; words = words[1:] {
			line = append(line, words[0]...)
		}
		trim := " "
		if len(words) > 0 && len(words[0]) > width {
			trim = "" // Python keeps the space before a long word of which nothing fits
			room := width - len(line)
			head := string(words[0][:room])
			if at := strings.LastIndexByte(head, '-'); at > 0 && strings.Trim(head[:at], "-") != "" {
				room = utf8.RuneCountInString(head[:at+1])
			}
			line, words[0] = append(line, words[0][:room]...), words[0][room:]
		}
		if text := strings.TrimRight(string(line), trim); text != "" {
			lines = append(lines, text)
		}
	}
	if lines != nil {
		lines[0] = strings.TrimLeft(lines[0], " ")
	}
	return lines
}
