package serve

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALongTextCostsNoMoreThanWhatTheModelReads(t *testing.T) {
	c := start(t, textRun, Config{})
	most := c.current.info.Schema.Tokenization.MaxLength
	tokens := func(count int) string {
		return fmt.Sprintf(`{"tokens": [%s1], "tokens_lengths": %d}`, strings.Repeat("1,", count-1), count)
	}
	c.expect(400, "but the model reads at most", predictPath, `{"instances": [`+tokens(most+1)+`]}`)

	longest := `"` + strings.Repeat("good bad ", most) + `"`
	c.expect(200, `"instance 32"`, predictPath, `{"instances": [`+strings.Repeat(longest+",", partSize-1)+tokens(most)+`]}`)
	c.expect(200, fmt.Sprint("graphtrain_batch_size_count ", partSize*most/partLength, "\n"), "/metrics", "")

	answerTo := func(text string) string {
		_, answer, _ := c.call(predictPath, `{"instances": ["`+text+`"]}`)
		return answer
	}
	firstMebibyte := "good" + strings.Repeat(" ", 1<<20-4)
	assert.Equal(t, answerTo("good"), answerTo(firstMebibyte+"bad"))
	assert.NotEqual(t, answerTo("good"), answerTo(firstMebibyte[:1<<20-3]+"bad"))
}
