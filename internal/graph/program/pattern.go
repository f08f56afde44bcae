package program

import "strings"

// Matches reports whether a pattern selects a variable: * stands for any text, and a scope selects all that is inside it.
func Matches(pattern, name string) bool {
	head, tail, wild := strings.Cut(pattern, "*")
	rest, ok := strings.CutPrefix(name, head)
	if !ok || !wild {
		return ok && (rest == "" || rest[0] == '/' || strings.HasSuffix(head, "/"))
	}
	for i := range len(rest) + 1 {
		if Matches(tail, rest[i:]) {
			return true
		}
	}
	return false
}
