package format

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/graphtrain/graphtrain/data/internal/dataset"
	"github.com/graphtrain/graphtrain/internal/rawlabel"
	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// mendTagSlips is mendSlips for cells with several labels.
func mendTagSlips(r *dataset.Request, p *dataset.Part, j rawlabel.Joining) {
	counts := map[string]int{}
	for _, cell := range p.Labels.Texts {
		for _, tag := range j.Split(cell) {
			counts[tag]++
		}
	}
	mended := findSlips(r, p, counts)
	for row := 0; row < len(p.Labels.Texts) && len(mended) > 0; row++ {
		tags := j.Split(p.Labels.Texts[row])
		if !slices.ContainsFunc(tags, func(tag string) bool { return mended[tag] != "" }) {
			continue
		}
		for i, tag := range tags {
			tags[i] = cmp.Or(mended[tag], tag)
		}
		list, _ := json.Marshal(tags) // never fails
		p.Labels.Texts[row] = string(list)
	}
}

// mendSlips respells a label that looks like one ten times as common, as "Yes." does beside "yes". A single letter's
// case may be its meaning, and a class that the user or the run names is no slip.
func mendSlips(r *dataset.Request, p *dataset.Part) {
	if r.Version() < tensor.WholeTables {
		return
	}
	counts := map[string]int{}
	for _, label := range p.Labels.Texts {
		counts[label]++
	}
	mended := findSlips(r, p, counts)
	for i := 0; i < len(p.Labels.Texts) && len(mended) > 0; i++ {
		if right, ok := mended[p.Labels.Texts[i]]; ok {
			p.Labels.Texts[i] = right
		}
	}
}

// findSlips gives the right spelling of each.
func findSlips(r *dataset.Request, p *dataset.Part, counts map[string]int) map[string]string {
	labels, usual := slices.Sorted(maps.Keys(counts)), map[string]string{}
	for _, label := range labels {
		if look := dataset.Look(label); usual[look] == "" || counts[label] > counts[usual[look]] {
			usual[look] = label
		}
	}
	mended := map[string]string{}
	for _, label := range labels {
		look := dataset.Look(label)
		if utf8.RuneCountInString(look) > 1 && 10*counts[label] <= counts[usual[look]] &&
			!slices.Contains(r.Classes, label) && (r.Schema == nil || !slices.Contains(r.Schema.Classes, label)) {
			mended[label] = usual[look]
			r.Notef("%s: the label %.80q, in %s, is taken for %.80q", p.Name, label, words.Count(counts[label], "row"), usual[look])
		}
	}
	return mended
}
