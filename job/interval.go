package job

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/graphtrain/graphtrain/internal/words"
)

const (
	resamples, mostResampled = 200, 4000
	// The bootstrap sees only the luck of the test examples. A model has luck of its own, and folds share most of their training.
	widening = 1.2
	// The time to come has luck of its own too: that of half the periods that were tested, so the variance triples.
	wideningByTime = 1.75
	// A test set seldom holds the largest misses, so an error is more often too low than too high.
	wideningUpwards = 1.6
)

// resample draws groups of examples with replacement, and passes each draw to use. The draws of a large set are smaller than it,
// so their scores vary more than the set's: by the factor that it returns. groups may be nil.
func resample(count int, groups []int, use func(draw []int)) (excess float64, independent int) {
	if groups != nil && slices.Min(groups) == slices.Max(groups) { // every draw of a lone group would be the same
		groups = nil
	}
	var members [][]int
	places := map[int]int{}
	for i := range count {
		group := i
		if groups != nil {
			group = groups[i]
		}
		if _, known := places[group]; !known {
			places[group], members = len(members), append(members, nil)
		}
		members[places[group]] = append(members[places[group]], i)
	}
	const fewestDrawn = 3
	drawn := min(len(members), max(len(members)*mostResampled/count, fewestDrawn))
	random, draw := rand.New(rand.NewPCG(1, 1)), []int(nil)
	for range resamples {
		draw = draw[:0]
		for range drawn {
			group := members[random.IntN(len(members))]
			for i := 0; i < len(group); i += 1 + len(group)*drawn/(2*mostResampled) {
				draw = append(draw, group[i])
			}
		}
		use(draw)
	}
	return math.Sqrt(float64(len(members)) / float64(drawn)), len(members)
}

// spreads holds the standard errors of scores, by tag.
type spreads struct {
	own map[string]float64
	// lead is that of the difference from the baseline.
	lead                  map[string]float64
	examples, independent int
}

// measureSpreads takes a function that scores some of count examples, for the model and for its baseline.
func measureSpreads(count int, groups []int, score func(draw []int) (model, baseline map[string]float64)) spreads {
	own, lead := map[string][]float64{}, map[string][]float64{}
	excess, independent := resample(count, groups, func(draw []int) {
		model, baseline := score(draw)
		for tag, value := range model {
			if !math.IsNaN(value) {
				own[tag], lead[tag] = append(own[tag], value), append(lead[tag], value-baseline[tag])
			}
		}
	})
	s := spreads{map[string]float64{}, map[string]float64{}, count, independent}
	for tag := range own {
		s.own[tag], s.lead[tag] = stat.PopStdDev(own[tag], nil)/excess, stat.PopStdDev(lead[tag], nil)/excess
	}
	return s
}

// reach is the number of standard errors within which a score lies with that chance on each side.
func (s spreads) reach(chance float64) float64 {
	n := float64(max(s.independent, 2))
	return distuv.StudentsT{Sigma: math.Sqrt(n / (n - 1)), Nu: n - 1}.Quantile(chance)
}

// interval holds the score on new examples 95 times in 100. That of a share is Wilson's, which stays within 0 and 1
// and has a width even where every example was right. That of an error stays above 0, and is nil for a single example.
func (s spreads) interval(tag string, value float64, byTime bool) []float64 {
	z, se := widening*s.reach(0.975), s.own[tag]
	n := float64(s.independent)
	if byTime { // z allows for there being few periods
		z, n = z*wideningByTime, float64(max(s.examples, s.independent))
	}
	if words.LowerIsBetter(tag) && s.independent < 2 {
		return nil
	} else if words.LowerIsBetter(tag) && value <= 0 {
		return []float64{value - z*se, value + z*se}
	} else if words.LowerIsBetter(tag) {
		return []float64{value * math.Exp(-z*se/value), value + wideningUpwards*z*se}
	}
	if se > 0 && value > 0 && value < 1 {
		n = value * (1 - value) / (se * se)
	}
	centre, half := value+z*z/(2*n), z*math.Sqrt(max(value*(1-value), 0)/n+z*z/(4*n*n))
	return []float64{max(min((centre-half)/(1+z*z/n), value), 0), min(max((centre+half)/(1+z*z/n), value), 1)}
}

// allowForMoreExamples moves the good end of the folds' interval, since the run's own model learns from more than theirs.
func allowForMoreExamples(tag string, interval []float64) {
	const errorLeft = 0.92
	if words.LowerIsBetter(tag) {
		interval[0] = min(interval[0], errorLeft*interval[0])
	} else {
		interval[1] = 1 - errorLeft*(1-interval[1])
	}
}
