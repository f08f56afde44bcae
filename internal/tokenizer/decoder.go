package tokenizer

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// decoder gives the bytes that a token adds to a text. They may end within a character.
type decoder func(token string, first bool) string

// wordPieceCleanup is applied to each token in this order.
var wordPieceCleanup = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"}, {" 'm", "'m"},
	{" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

func (t *Tokenizer) readDecoder(c *component, depth int) (decoder, error) {
	if c == nil {
		return spaced, nil
	}
	switch c.kind {
	case "Fuse":
		return func(token string, _ bool) string { return token }, nil
	case "ByteLevel":
		return fromByteSymbols, nil
	case "Metaspace":
		m, err := readMetaspace(c)
		return m.decode, err
	case "Replace":
		replace, err := t.readReplace(c)
		return func(token string, _ bool) string { return replace(token) }, err
	case "ByteFallback":
		return fromByteToken, nil
	case "Sequence":
		if depth == 0 {
			return t.readDecoders(c)
		}
	case "WordPiece":
		var s struct {
			Prefix  string
			Cleanup bool
		}
		err := c.read(&s)
		return func(token string, first bool) string {
			text, continues := strings.CutPrefix(token, s.Prefix)
			if first || !continues {
				text = spaced(token, first)
			}
			for _, change := range wordPieceCleanup {
				if s.Cleanup {
					text = strings.ReplaceAll(text, change[0], change[1])
				}
			}
			return text
		}, err
	}
	return nil, unsupported("decoder", c.kind)
}

// readDecoders takes a Strip only where the tokens have been fused, so that it acts on the start of the text.
func (t *Tokenizer) readDecoders(c *component) (decoder, error) {
	parts, err := c.steps("decoders")
	if err != nil {
		return nil, err
	}
	var steps []decoder
	fused := false
	for _, part := range parts {
		step, err := t.readDecoder(part, 1)
		if part != nil && part.kind == "Strip" && fused {
			step, err = readLeadingStrip(part)
		}
		if err != nil {
			return nil, err
		}
		steps, fused = append(steps, step), fused || part != nil && part.kind == "Fuse"
	}
	return func(token string, first bool) string {
		length := len(token)
		for _, step := range steps {
			token = t.bounded(step(token, first), length)
		}
		return token
	}, nil
}

func readLeadingStrip(c *component) (decoder, error) {
	var s struct {
		Content     string
		Start, Stop int
	}
	if err := c.read(&s); err != nil {
		return nil, err
	} else if s.Start != 1 || s.Stop != 0 {
		return nil, unsupportedError{"a Strip of more than a text's first character"}
	}
	return func(token string, first bool) string {
		if first {
			return strings.TrimPrefix(token, s.Content)
		}
		return token
	}, nil
}

// fromByteToken reads the tokens of a [byteFallback].
func fromByteToken(token string, _ bool) string {
	if len(token) == len("<0xFF>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if b, err := hex.DecodeString(token[3:5]); err == nil {
			return string(b)
		}
	}
	return token
}

func spaced(token string, first bool) string {
	if first {
		return token
	}
	return " " + token
}

func fromByteSymbols(token string, _ bool) string {
	var bytes []byte
	for _, r := range token {
		b, ok := symbolBytes[r]
		if !ok {
			return token // an added token
		}
		bytes = append(bytes, b)
	}
	return string(bytes)
}

// Decode returns the text of ids. It leaves out special tokens and unknown ids, and replaces what is not UTF-8.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	stream := NewStream(t)
	for _, id := range ids {
		text.WriteString(stream.Add(id))
	}
	return text.String() + stream.Flush()
}

// Spelling returns the bytes that an id stands for within a text, which may be only part of a character.
func (t *Tokenizer) Spelling(id int) string {
	if id >= t.Size() {
		return ""
	}
	return t.decode(t.tokens[id], false)
}

// Stream is [Tokenizer.Decode] for one id at a time.
type Stream struct {
	tokenizer *Tokenizer
	begun     bool
	held      string // the start of a character
}

// NewStream starts a text.
func NewStream(t *Tokenizer) *Stream { return &Stream{tokenizer: t} }

// Add returns the characters that an id completes.
func (s *Stream) Add(id int32) string {
	t := s.tokenizer
	if id < 0 || int(id) >= t.Size() || t.special[id] || t.tokens[id] == "" {
		return ""
	}
	text := s.held + t.decode(t.tokens[id], !s.begun)
	whole := len(text)
	for i := max(len(text)-utf8.UTFMax+1, 0); i < whole; i++ {
		if !utf8.FullRuneInString(text[i:]) {
			whole = i
		}
	}
	s.begun, s.held = true, text[whole:]
	return valid(text[:whole])
}

// Flush returns a replacement for a character that was left incomplete, if any.
func (s *Stream) Flush() string {
	text := valid(s.held)
	s.held = ""
	return text
}

func valid(text string) string {
	text, _ = unicode.UTF8.NewDecoder().String(text) // it replaces, and never fails
	return text
}
