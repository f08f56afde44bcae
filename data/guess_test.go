package data

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUpTo20RepeatedWholeNumbersAreClasses(t *testing.T) {
	for values, classes := range map[int]int{20: 20, 21: 0} {
		text := "x,target\n" + lines(10*values, func(i int) string { return fmt.Sprint(i%7, ",", 100+3*(i%values)) })
		assert.Len(t, open(t, writeFile(t, "t.csv", text), Options{}).Train.Schema().Classes, classes, "%d values", values)
	}
}
