package words

import "regexp"

var (
	errorName = regexp.MustCompile(`(?i)(^|[^a-z])(loss|error|mae|mase|mse|rmse|perplexity)($|[^a-z])`)
	meritName = regexp.MustCompile(`(?i)(^|[^a-z])(acc|accuracy|auc|precision|recall|f1|r2)($|[^a-z])`)
)

// LowerIsBetter reports whether a score's name says so. Some names say neither.
func LowerIsBetter(tag string) bool { return errorName.MatchString(tag) }

// HigherIsBetter reports whether a score's name says so.
func HigherIsBetter(tag string) bool { return meritName.MatchString(tag) }
