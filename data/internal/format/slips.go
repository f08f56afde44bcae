package format

import (
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// mendSlips respells a label that looks like one ten times as common, as "Yes." does beside "yes". A single letter's
// case may be its meaning, and a class that the user or the run names is no slip.
func mendSlips(r *dataset.Request, p *dataset.Part) {
	if r.Version() < tensor.WholeTables {
		return
	}
	counts, usual := map[string]int{}, map[string]string{}
	for _, label := range p.Labels.Texts {
		counts[label]++
	}
	labels := slices.Sorted(maps.Keys(counts))
	for _, label := range labels {
		if look := dataset.Look(label); usual[look] == "" || counts[label] > counts[usual[look]] {
			usual[look] = label
		}
	}
	mended := map[string]string{}
	for _, label := range labels {
		look := dataset.Look(label)
		if utf8.RuneCountInString(look) > 1 && 10*counts[label] <= counts[usual[look]] &&
			!slices.Contains(r.Classes, label) && (r.Like == nil || !slices.Contains(r.Like.Classes, label)) {
			mended[label] = usual[look]
			r.Notef("%s: the label %.80q, in %s, is taken for %.80q", p.Name, label, words.Count(counts[label], "row"), usual[look])
		}
	}
	for i := 0; i < len(p.Labels.Texts) && len(mended) > 0; i++ {
		if right, ok := mended[p.Labels.Texts[i]]; ok {
			p.Labels.Texts[i] = right
		}
	}
}
