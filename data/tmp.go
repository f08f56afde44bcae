package data

import "strconv"

const maxClasses = 100_000

type examples struct{ tensorSource }

func numberedClasses(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}
