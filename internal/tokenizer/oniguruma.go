package tokenizer

import (
	"cmp"
	"regexp"
	"strings"
)

// Python's library matches patterns with Oniguruma, and regexp2 has .NET's syntax. Some patterns are valid in both,
// and mean different things. This file rewrites those.

const (
	alphabetic = `\p{L}\p{Nl}\p{Other_Alphabetic}\u0363-\u036f\u1dd3-\u1de6` // those marks joined after Go's tables
	wordInSet  = alphabetic + `\p{M}\p{Nd}\p{Pc}`
	wordSet    = `[` + wordInSet + `²³¹¼½¾]` // outside a set, Oniguruma has a table of its own for Latin-1
)

// namedSets are the members of [:name:] and \p{Name}.
var namedSets = map[string]string{
	"alpha": alphabetic, "alnum": alphabetic + `\p{Nd}`, "digit": `\p{Nd}`, "xdigit": `0-9A-Fa-f`, "word": wordInSet,
	"upper": `\p{Lu}\p{Other_Uppercase}`, "lower": `\p{Ll}\p{Other_Lowercase}`, "punct": `\p{P}`,
	"space": `\s`, "blank": `\p{Zs}\t`, "cntrl": `\p{Cc}`, "ascii": `\x00-\x7f`,
}

var outsideSets = map[string]string{
	`\w`: wordSet, `\W`: noneOf(wordSet),
	`\b`: `(?(?<=` + wordSet + `)(?!` + wordSet + `)|(?=` + wordSet + `))`,
	`\B`: `(?(?<=` + wordSet + `)(?=` + wordSet + `)|(?!` + wordSet + `))`,
}

var (
	patternPart = regexp.MustCompile(`(?s)\\[pPx]\{[^}]*\}|\\x[[:xdigit:]]{1,2}|\\u[[:xdigit:]]{4}|\\.|\[:\^?[a-z]+:\]|\[\^?|&&|\{\d*,?\d*\}|\(\?[imx-]+[:)]|.`)
	repetition  = regexp.MustCompile(`^\{(\d+,?\d*|,\d+)\}$`)
	namedSet    = regexp.MustCompile(`^(?:\\[pP]\{|\[:)(\^?)(\w+)(?:\}|:\])$`)
)

func noneOf(set string) string { return `(?:(?!` + set + `)[\s\S])` }

// patternReader has the parts of a pattern that are still to be rewritten.
type patternReader []string

func (p *patternReader) next() (part string) {
	if len(*p) > 0 {
		part, *p = (*p)[0], (*p)[1:]
	}
	return part
}

// fromOniguruma leaves a malformed pattern malformed, for regexp2 to refuse.
func fromOniguruma(source string) string {
	p := patternReader(patternPart.FindAllString(source, -1))
	out, last, groups := "", 0, []int{} // where the last item, and each open group, starts
	for part := p.next(); part != ""; part = p.next() {
		start := len(out)
		switch {
		case repetition.MatchString(part):
			start, part = last, strings.Replace(part, "{,", "{0,", 1)
			if len(p) > 0 && p[0] == "+" { // which repeats the repetition, and is not possessive
				out, part = out[:last]+"(?:"+out[last:], part+")"
			}
		case part[0] == '(':
			if part = strings.ReplaceAll(part, "m", "s"); !strings.HasSuffix(part, ")") {
				groups = append(groups, start)
			}
		case part == ")" && len(groups) > 0:
			start, groups = groups[len(groups)-1], groups[:len(groups)-1]
		case part == "[" || part == "[^":
			part = p.set(part == "[^")
		case outsideSets[part] != "":
			part = outsideSets[part]
		case part[0] == '\\':
			part = cmp.Or(setNamedBy(part), part)
		}
		out, last = out+part, start
	}
	return out
}

// setNamedBy returns the set of a name that regexp2 lacks or reads differently, and otherwise nothing.
func setNamedBy(part string) string {
	name, negated := map[string]string{`\w`: "word", `\h`: "xdigit"}[strings.ToLower(part)], part == `\W` || part == `\H`
	members := namedSets[name]
	if found := namedSet.FindStringSubmatch(part); found != nil {
		members, negated = namedSets[strings.ToLower(found[2])], (found[1] != "") != (part[1] == 'P')
		if part[0] == '[' && found[2] == "punct" {
			members += `\p{S}`
		} else if members == "" && (found[1] != "" || part[0] == '[') {
			members = `\p{` + found[2] + `}`
		}
	}
	if members == "" {
		return ""
	} else if negated {
		return "[^" + members + "]"
	}
	return "[" + members + "]"
}

// set rewrites the rest of a set of characters, which may hold other sets, and intersections by &&.
func (p *patternReader) set(negated bool) string {
	members, inner, conditions := "", []string{}, ""
	union := func() string {
		if members != "" {
			inner = append(inner, "["+members+"]")
		}
		return "(?>" + strings.Join(inner, "|") + ")"
	}
	for part, first := p.next(), true; part != "]" || first; part, first = p.next(), false {
		switch named := setNamedBy(part); {
		case part == "":
			return "["
		case part == "[" || part == "[^":
			inner = append(inner, p.set(part == "[^"))
		case part == "&&":
			conditions += "(?=" + union() + ")"
			members, inner = "", nil
		case named != "":
			inner = append(inner, named)
		case part == "^" || part == "]":
			members += `\` + part
		default:
			members += part
		}
	}
	switch isPlain := conditions == "" && len(inner) == 0; {
	case isPlain && negated:
		return "[^" + members + "]"
	case isPlain:
		return "[" + members + "]"
	case negated:
		return noneOf(conditions + union())
	}
	return "(?:" + conditions + union() + ")"
}
