package models

import (
	"math"
	"math/big"
	"slices"
	"unicode"
	"unicode/utf8"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
)

// The model "text" sees a text as its terms: its words, their pairs, and the n-grams of characters within them.
// The graph works them out from the tokens. So an export needs only the tokenizer, and that need not hold any rare word.
// Terms are too many to list, so they share the rows of a table by a hash.
const (
	longestNgram = 6
	// An n-gram has 3 characters or more. From wideScripts on, a character is often a syllable, so 2 will do.
	shortestNgram, wideScripts = 3, 0x800
	// longestToken is the number of a token's characters that are read.
	longestToken = 20
	// A word's hash is the sum of its n-grams' rows, times wordFactor.
	wordFactor = 40_507
)

// An n-gram's hash is the sum of its characters, each times the factor of its place.
var ngramFactors = [longestNgram]int64{2_654_435_761, 1_597_334_677, 3_812_015_801, 2_246_822_519, 3_266_489_917, 668_265_263}

// weighTerms maps "tokens" to [Batch, width], as a linear model on the TF-IDF of the terms would.
// Its cost follows the texts' length, and not the table's.
func weighTerms(g *gb.Graph, vocabulary []gb.Token, width int, dropout float64) gb.Tensor {
	ids := tokens(g, "text")
	defer g.Enter("text").Leave()
	// It is an option so that a run which starts from another's weights can keep their shape.
	size := gb.Option[int]{Name: "term-rows", Default: rowsForTerms(len(vocabulary), width)}
	batch, rows := ids.Size(0), bounded(g, size, math.MaxInt32)
	row := func(hashes gb.Tensor) gb.Tensor { return g.Op("FloorMod", nil, hashes, long(g, rows))[0] }

	longest, ofWords := longestNgram, 1.0
	if lacksSpaces(vocabulary) { // what stands between two spaces is then a whole phrase, and seldom comes again
		longest, ofWords = 4, 0.4
	}
	characters, texts := spell(ids, vocabulary, dropout)
	places, hashes := ngramsOf(characters, longest)
	hashes = row(hashes)
	startsWord := characters.Equal(g.Int(' '))
	starts := trueAt(startsWord)
	wordOf := g.Op("Cumsum", nil, startsWord.Cast(gb.Int32), g.Int(0))[0].Sub(g.Int(1))
	// A GPU can neither sum nor pad Int64.
	words := sumBy(hashes.Cast(gb.Int32), wordOf.Gather(places), starts.Size(0)).Cast(gb.Int64).Mul(long(g, wordFactor))
	previous := row(words).Cast(gb.Int32).Pad(0, 1, 0).Gather(g.Range(starts.Size(0))).Cast(gb.Int64)
	pairs := previous.Mul(long(g, wordFactor)).Add(words).Add(long(g, 1))

	// The n-grams' vector has a length of 1, and the words' of 0.5. That of 20 pairs is 0.8, and less in a longer text,
	// where the order of words tells less.
	rarities := fitted(g, "rarities", func(values []float32) { fillRarities(values, vocabulary, longest, g.Plan().Examples) }, rows)
	all := countTerms(texts.Gather(places), hashes, rows).weighed(rarities).scaled(batch, -0.5, 1).
		and(countTerms(texts.Gather(starts), row(words), rows).weighed(rarities).scaled(batch, -0.5, 0.5*ofWords),
			countTerms(texts.Gather(starts), row(pairs), rows).scaled(batch, -0.7, 0.8*ofWords*math.Pow(20, 0.2)))
	vectors := nn.Embedding{Count: rows, Width: width, Init: gb.Zeros}.Apply("terms", all.rows)
	vectors = vectors.Mul(all.weights.Expand(1))
	// The stock gradient would also look for terms that belong to no text.
	return sumBy(vectors, all.texts, batch).WithGradient([]gb.Tensor{vectors}, func(dy gb.Tensor) []gb.Tensor {
		return []gb.Tensor{dy.Gather(all.texts)}
	})
}

// lacksSpaces reports whether most tokens are in an alphabet that is written without spaces. The tokenizer itself parts Chinese.
func lacksSpaces(vocabulary []gb.Token) bool {
	lead := 0.0
	for _, token := range vocabulary {
		if last, _ := utf8.DecodeLastRuneInString(token.Text); unicode.In(last, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar) {
			lead += token.Share
		} else if unicode.IsLetter(last) {
			lead -= token.Share
		}
	}
	return lead > 0
}

// rowsForTerms is generous where that costs little, since terms that share a row cost accuracy. The table takes at most 64 MB.
func rowsForTerms(vocabulary, width int) int {
	const mostRows, cheapWeights, mostWeights = 1 << 20, 1 << 22, 1 << 24
	rows := min(max(cheapWeights/width, 48*vocabulary), 256*vocabulary, mostRows, mostWeights/width)
	for !big.NewInt(int64(rows)).ProbablyPrime(0) { // so that it shares no factor with a hash
		rows--
	}
	return rows
}

// spell returns the characters of a batch's texts, one text after another, and the text that each is in.
// A space starts every word, and two more enclose each text, so that no term reaches into its neighbour.
func spell(ids gb.Tensor, vocabulary []gb.Token, dropout float64) (characters, texts gb.Tensor) {
	g, space := ids.Graph(), len(vocabulary)
	spellings := fitted(g, "spellings", func(values []float32) {
		for id, token := range slices.Concat(vocabulary, []gb.Token{{Text: " "}}) {
			letters := []rune(token.Text)
			for i, letter := range letters[:min(len(letters), longestToken)] {
				values[id*longestToken+i] = float32(letter)
			}
		}
	}, space+1, longestToken)
	present := nn.Dropout{Rate: dropout}.Apply("dropout", g.Mask(tokensField).Cast(gb.Float32))
	present = present.AddScalar(-1).Pad(1, 1, 1).Greater(g.Float(-1))
	ids = ids.Sub(g.Int(space)).Pad(1, 1, 1).Add(g.Int(space))
	places := trueAt(present)
	characters = spellings.Gather(ids.Reshape(gb.Batch).Gather(places)).Reshape(gb.Batch).Cast(gb.Int32)
	filled := trueAt(characters.Greater(g.Int(0)))
	return characters.Gather(filled), quotient(places, ids.Size(1).Cast(gb.Int64)).Gather(quotient(filled, long(g, longestToken)))
}

// ngramsOf returns the place of each n-gram's first character, and its hash. Only an n-gram's ends may be spaces.
func ngramsOf(characters gb.Tensor, longest int) (places, hashes gb.Tensor) {
	g := characters.Graph()
	count := characters.Size(0)
	next := func(by int) gb.Tensor {
		return g.Op("Slice", nil, characters.Pad(0, 0, by), gb.Const(g, []int32{int32(by)}, 1), count.Expand(0))[0]
	}
	isLetter := func(c gb.Tensor) gb.Tensor { return c.Greater(g.Int(' ')) }
	both := func(a, b gb.Tensor) gb.Tensor { return g.Op("LogicalAnd", nil, a, b)[0] }
	var kept, sums []gb.Tensor
	hashed := func(c gb.Tensor, place int) gb.Tensor {
		return c.Cast(gb.Int64).Mul(gb.Const(g, ngramFactors[place:place+1]))
	}
	sum, valid, last := hashed(characters, 0), characters.Greater(g.Int(wideScripts-1)), characters
	for length := 2; length <= longest; length++ {
		if length == shortestNgram {
			valid = isLetter(last)
		} else if length > shortestNgram {
			valid = both(valid, isLetter(last))
		}
		last = next(length - 1)
		sum = sum.Add(hashed(last, length-1))
		kept, sums = append(kept, valid), append(sums, sum)
	}
	chosen := trueAt(kept[0].Concat(0, kept[1:]...))
	return g.Op("FloorMod", nil, chosen, count.Cast(gb.Int64))[0], sums[0].Concat(0, sums[1:]...).Gather(chosen)
}

// fillRarities gives each row the inverse document frequency of its n-grams, going by the tokens that hold them.
// An n-gram that no token holds is rare, or its pieces would have become a token.
func fillRarities(values []float32, vocabulary []gb.Token, longest, examples int) {
	for _, token := range vocabulary {
		letters, word, rows := []rune(token.Text+" "), int64(0), int64(len(values))
		for start := range letters {
			hash := int64(0)
			for i, letter := range letters[start:min(start+longest, len(letters))] {
				if hash += ngramFactors[i] * int64(letter); i+1 >= shortestNgram || i > 0 && letters[start] >= wideScripts {
					values[hash%rows] += float32(token.Share)
					word += hash % rows
				}
			}
		}
		values[word*wordFactor%rows] += float32(token.Share)
	}
	values[0] = 1 // the empty words around every text
	for i, share := range values {
		values[i] = float32(1 - math.Log(min(float64(share)+1/float64(1+examples), 1)))
	}
}

// terms lists the distinct terms of each text in a batch. All three are vectors of one length.
type terms struct{ texts, rows, weights gb.Tensor }

// countTerms takes the text and the row of each occurrence. A term's weight grows with the logarithm of its count.
func countTerms(texts, rows gb.Tensor, limit int) terms {
	g := rows.Graph()
	distinct := g.Op("Unique", nil, texts.Mul(long(g, limit)).Add(rows))
	counts := sumBy(g.Op("OnesLike", nil, texts)[0].Cast(gb.Float32), distinct[1], distinct[0].Size(0))
	texts = quotient(distinct[0], long(g, limit))
	rows = distinct[0].Sub(texts.Mul(long(g, limit)))
	return terms{texts, rows, counts.Log().AddScalar(1)}
}

func (t terms) weighed(ofRows gb.Tensor) terms {
	return terms{t.texts, t.rows, t.weights.Mul(ofRows.Gather(t.rows))}
}

// scaled multiplies each text's weights by a factor, and by a power of the sum of their squares.
func (t terms) scaled(batch gb.Tensor, power, factor float64) terms {
	scales := sumBy(t.weights.Square(), t.texts, batch).AddScalar(1e-9).Pow(power).Scale(factor)
	return terms{t.texts, t.rows, t.weights.Mul(scales.Gather(t.texts))}
}

func (t terms) and(a, b terms) terms {
	return terms{t.texts.Concat(0, a.texts, b.texts), t.rows.Concat(0, a.rows, b.rows), t.weights.Concat(0, a.weights, b.weights)}
}

func sumBy(x, groups, count gb.Tensor) gb.Tensor {
	return x.Graph().Op("UnsortedSegmentSum", nil, x, groups, count)[0]
}

// trueAt returns the flat indices of the true values.
func trueAt(x gb.Tensor) gb.Tensor {
	return x.Graph().Op("Where", nil, x.Reshape(gb.Batch))[0].Reshape(gb.Batch)
}

func quotient(x, y gb.Tensor) gb.Tensor { return x.Graph().Op("FloorDiv", nil, x, y)[0] }

func long(g *gb.Graph, value int) gb.Tensor { return gb.Const(g, []int64{int64(value)}) }
