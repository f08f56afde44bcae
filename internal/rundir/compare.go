package rundir

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/graphtrain/graphtrain/internal/tensor"
	"github.com/graphtrain/graphtrain/internal/words"
)

// maxListed keeps the differences between two unrelated models readable.
const maxListed = 5

// Differences lists what keeps a run with manifest m from going on as one with manifest other.
// The two names say whose each value is, as in "depth: 20 in the run, 32 now".
func (m *Manifest) Differences(other *Manifest, name, otherName string) []string {
	compare := func(prefix string, a, b map[string]string) []string {
		var found []string
		keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			if !SameText(a[key], b[key]) {
				found = append(found, fmt.Sprintf("%s%s: %s %s, %s %s", prefix, key, brief(a[key], b[key]), name,
					brief(b[key], a[key]), otherName))
			}
		}
		return found
	}
	ours, theirs := m.fixed(), other.fixed()
	maps.DeleteFunc(theirs, func(flag, value string) bool { // one that is newer than the run, and is not in use
		_, stored := ours[flag]
		return !stored && (value == "0" || value == "false")
	})
	found := compare("", ours, theirs)
	found = append(found, compare("", m.Hyperparameters, other.Hyperparameters)...)
	found = append(found, compare("data ", m.Data.fixed(), other.Data.fixed())...)
	if a, b := m.Data.Schema, other.Data.Schema; len(found) > 0 && a != nil && b != nil && a.LabelName != "" && b.LabelName != "" {
		if label := compare("", map[string]string{"label": a.LabelName}, map[string]string{"label": b.LabelName}); label != nil {
			return label // it changes the columns, the task and the recipe
		}
	}
	if len(found) > 0 {
		return found // any other difference follows from these
	}
	if found = compare("variable ", m.variables(), other.variables()); len(found) > maxListed {
		return append(found[:maxListed], fmt.Sprintf("and %d more variables", len(found)-maxListed))
	}
	// A model may build the run's length into its graph.
	comparable := m.Structure.Version == StructureVersion && m.Length.TotalSteps == other.Length.TotalSteps
	if len(found) == 0 && comparable && m.Structure.Hash != other.Structure.Hash {
		found = append(found, "the model's code computes a different loss")
	}
	return found
}

// Describe returns the model, settings and length by the names of their flags.
func (m *Manifest) Describe() map[string]string {
	all := m.fixed()
	maps.Copy(all, fields(m.Length))
	maps.Copy(all, m.Hyperparameters)
	return all
}

// GivenOptions returns the hyperparameters that did not come from the model's code. The others are left to it,
// so that a change there is noticed.
func (m *Manifest) GivenOptions() map[string]string {
	given := maps.Clone(m.Hyperparameters)
	maps.DeleteFunc(given, func(name, _ string) bool { return !slices.Contains(m.Given, name) })
	return given
}

// MayDiffer returns, by flag, the settings that a later command may change.
func (m *Manifest) MayDiffer() map[string]string {
	all := fields(m.Length)
	maps.Copy(all, m.Changeable)
	return all
}

func (m *Manifest) fixed() map[string]string {
	all := fields(m.Settings)
	all["model"] = m.Model
	if decoded[int](m.Settings["early_stop"]) > 0 || decoded[int](m.Settings["plateau"]) > 0 { // then evaluations steer the training
		all["eval-every"] = fmt.Sprint(m.Length.EvalEvery)
	}
	return all
}

func (d Data) fixed() map[string]string {
	schema := d.Schema
	d.Origin, d.Schema, d.ScoredOn = nil, nil, "" // the files may have moved
	all := fields(d)
	if schema != nil {
		all["classes"] = strings.Join(schema.Classes, ", ")
		all["columns"] = strings.Join(tensor.ColumnNames(schema.Columns), ", ")
		if t := schema.Tokenization; t != nil {
			all["tokenizer"], all["max-length"] = fmt.Sprintf("%08x", t.Checksum), fmt.Sprint(t.MaxLength)
		}
		for _, f := range schema.Fields {
			all[f.Name] = f.DType.String() + words.Shape(f.Shape)
			all[f.Name+" normalisation"] = fmt.Sprint(f.Mean, f.Std)
		}
	}
	return all
}

func (m *Manifest) variables() map[string]string {
	all := map[string]string{}
	for _, v := range m.Variables {
		all[v.Name] = fmt.Sprintf("%s %v", v.Kind, words.Shape(v.Shape))
		if v.Frozen {
			all[v.Name] += " frozen"
		}
	}
	return all
}

// fields returns a struct's JSON fields as text, with empty values as "".
func fields(value any) map[string]string {
	text, _ := json.Marshal(value) // our own structs, whose numbers are finite
	var raw map[string]json.RawMessage
	_ = json.Unmarshal(text, &raw)
	all := map[string]string{}
	for key, field := range raw {
		var s string
		if json.Unmarshal(field, &s) != nil && string(field) != "[]" {
			s = string(field)
		}
		all[strings.ReplaceAll(key, "_", "-")] = s
	}
	return all
}

// brief shortens value to the part where it differs from other, and keeps it on one line.
func brief(value, other string) string {
	const limit, lead = 60, 20
	runes, others := []rune(value), []rune(other)
	same := 0
	for same < min(len(runes), len(others)) && runes[same] == others[same] {
		same++
	}
	if same > limit-lead {
		runes = append([]rune("..."), runes[same-lead:]...)
	}
	if len(runes) > limit {
		runes = append(runes[:limit], []rune("...")...)
	}
	if slices.ContainsFunc(runes, unicode.IsControl) {
		return strconv.Quote(string(runes))
	}
	return cmp.Or(string(runes), "none")
}

// SameText compares names as run.json keeps them, with U+FFFD for each byte that is not UTF-8.
func SameText(a, b string) bool { return a == b || slices.Equal([]rune(a), []rune(b)) }
