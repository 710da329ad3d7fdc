package command

import (
	"errors"
	"strings"
)

// SplitWords reads quotes and backslashes as Python's shlex.split does.
func SplitWords(command string) (words []string, _ error) {
	var word []byte
	var quote byte
	begun := false
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(command) {
				return nil, errors.New("it ends in a backslash")
			}
			if quote == '"' && command[i] != '"' && command[i] != '\\' {
				word = append(word, c)
			}
			word, begun = append(word, command[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, begun = c, true
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, begun = append(word, c), true
		case begun:
			words, word, begun = append(words, string(word)), nil, false
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	if begun {
		words = append(words, string(word))
	}
	return words, nil
}
