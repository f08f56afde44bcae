package tokenizer

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// metaspace writes each space as a visible mark, with which a word then begins.
type metaspace struct {
	Mark string `json:"replacement"`
	// Prepend says which stretches of text get a mark before them: "always", the "first", or "never".
	Prepend string `json:"prepend_scheme"`
	// PrefixSpace is what older files have instead.
	PrefixSpace bool `json:"add_prefix_space"`
	Splits      bool `json:"split"`
}

func readMetaspace(c *component) (metaspace, error) {
	m := metaspace{Prepend: "always", PrefixSpace: true, Splits: true}
	if err := c.read(&m); err != nil {
		return m, err
	} else if utf8.RuneCountInString(m.Mark) != 1 {
		return m, errors.New("its Metaspace's replacement is not one character")
	}
	if !m.PrefixSpace {
		m.Prepend = "never"
	}
	return m, nil
}

func (m metaspace) split(text string, at place, word func(string)) {
	text = strings.ReplaceAll(text, " ", m.Mark)
	if !strings.HasPrefix(text, m.Mark) && (m.Prepend == "always" && at != glued || m.Prepend == "first" && at == atStart) {
		text = m.Mark + text
	}
	for m.Splits {
		next := strings.Index(text[1:], m.Mark) + 1
		if next == 0 {
			break
		}
		word(text[:next])
		text = text[next:]
	}
	word(text)
}

func (m metaspace) decode(token string, first bool) string {
	if first && m.Prepend != "never" {
		return strings.ReplaceAll(token, m.Mark, "")
	}
	return strings.ReplaceAll(token, m.Mark, " ")
}
