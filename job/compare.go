package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/task"
)

// Compare gives a record for each run under the directories, best first, with the settings that differ and the scores.
// It needs no libtensorflow. With an error, the records still list the runs that were found.
func Compare(ctx context.Context, dirs []string, format task.Format, onNote func(string)) ([]task.Record, error) {
	paths, unreadable := findRunDirs(dirs)
	var runs []runSummary
	for _, path := range paths {
		run, err := summarizeRun(ctx, path)
		for _, warning := range run.warnings {
			tell(onNote, "warning: "+warning)
		}
		runs, unreadable = append(runs, run), errors.Join(unreadable, err)
	}
	slices.SortStableFunc(runs, betterRun)
	records := comparison(runs, format == task.Table)
	if len(runs) > 0 && slices.ContainsFunc(records[0], func(f task.Field) bool { return f.Name == scoredOnColumn }) {
		tell(onNote, "The runs were scored on different examples; compare those with the same "+scoredOnColumn+".")
	}
	return records, unreadable
}

// betterRun ranks the runs that share a monitor and a split by their last epoch, since the same examples picked the best one.
// Those without a score come last.
func betterRun(a, b runSummary) int {
	ours, scored := a.last(a.tag())
	theirs, alsoScored := b.last(b.tag())
	switch {
	case !scored && !alsoScored:
		return 0
	case !scored:
		return 1
	case !alsoScored:
		return -1
	}
	byScore := cmp.Compare(theirs, ours)
	if a.minimises() {
		byScore = -byScore
	}
	return cmp.Or(
		cmp.Compare(a.split(), b.split()), cmp.Compare(a.manifest.Settings.Monitor(), b.manifest.Settings.Monitor()),
		byScore, cmp.Compare(a.lastValues()["loss"], b.lastValues()["loss"]),
	)
}

// scoredOnColumn holds the start of the fingerprint of the examples that gave a run its scores.
const scoredOnColumn = "scored_on"

// comparison returns a record for each run. For a person to read, scores are rounded.
func comparison(runs []runSummary, rounded bool) []task.Record {
	records := make([]task.Record, len(runs))
	add := func(name string, value func(runSummary) any) {
		for i, run := range runs {
			field := task.Field{Name: name}
			if run.status != statusDamaged || name == "run" || name == "status" {
				field.Value = value(run)
			}
			records[i] = append(records[i], field)
		}
	}
	score := func(value rundir.Number, known bool) any {
		if !known {
			return nil
		} else if rounded {
			return strings.TrimSuffix(fmt.Sprintf("%#.4g", float64(value)), ".")
		}
		return float32(value) // as in the curves
	}
	ifBest := func(field func(*rundir.Best) any) func(runSummary) any {
		return func(r runSummary) any {
			if r.loop.Best == nil {
				return nil
			}
			return field(r.loop.Best)
		}
	}
	fixed := []string{"run", "status", "epoch", "split", "monitor", "best", "best_epoch", "last", scoredOnColumn}
	tags, examples := []string{"loss"}, map[string]bool{}
	for _, run := range runs {
		if run.status != statusDamaged {
			tags, examples[run.scoredOn()] = append(tags, run.tag()), true
		}
	}

	add("run", func(r runSummary) any { return r.path })
	settings := differingSettings(runs)
	if rounded {
		delete(settings, "preprocessing") // it is long, and follows from the pretrained model
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		heading := name
		if slices.Contains(fixed, name) || strings.HasPrefix(name, "last_") { // a model may call its option anything
			heading = "option " + name
		}
		add(heading, func(r runSummary) any {
			if path, ok := settings[name][r.path].(string); ok && rounded && name == "data" {
				return shortPath(path)
			}
			return settings[name][r.path]
		})
	}
	add("status", func(r runSummary) any { return r.status })
	add("epoch", func(r runSummary) any { return r.loop.Epoch })
	add("split", func(r runSummary) any { return r.split() })
	if len(examples) > 1 {
		add(scoredOnColumn, func(r runSummary) any { return fmt.Sprintf("%.8s", r.scoredOn()) })
	}
	add("monitor", func(r runSummary) any { return r.manifest.Settings.Monitor() })
	add("best", ifBest(func(b *rundir.Best) any { return score(b.Value, true) }))
	add("best_epoch", ifBest(func(b *rundir.Best) any { return b.Epoch }))
	add("last", func(r runSummary) any { return score(r.last(r.tag())) })
	// Runs that monitor different values can still be compared by their last ones.
	if tags = slices.Compact(slices.Sorted(slices.Values(tags))); len(tags) > 1 {
		for _, tag := range tags {
			if slices.ContainsFunc(runs, func(r runSummary) bool { return r.status != statusDamaged && r.tag() != tag }) {
				add("last_"+tag, func(r runSummary) any { return score(r.last(tag)) })
			}
		}
	}
	return records
}

// differingSettings returns fields by the name of their flag, and then by the run's path.
func differingSettings(runs []runSummary) map[string]map[string]any {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r runSummary) bool { return r.status == statusDamaged })
	settings := map[string]map[string]any{}
	for _, run := range runs {
		for name, field := range runSettings(run.manifest) {
			if settings[name] == nil {
				settings[name] = map[string]any{}
			}
			settings[name][run.path] = field
		}
	}
	for name, byRun := range settings {
		if !slices.ContainsFunc(runs, func(r runSummary) bool { return byRun[r.path] != byRun[runs[0].path] }) {
			delete(settings, name)
		}
		// A column has one type: beside "256,128", "64" is text too.
		if slices.ContainsFunc(runs, func(r runSummary) bool { _, isText := byRun[r.path].(string); return isText }) {
			for path, value := range byRun {
				if value != nil {
					byRun[path] = fmt.Sprint(value)
				}
			}
		}
	}
	return settings
}

func runSettings(m *rundir.Manifest) map[string]any {
	settings := map[string]any{"model": m.Model}
	groups := []any{m.Settings, m.Length}
	if origin := m.Data.Origin; origin != nil {
		settings["data"], groups = origin.Source, slices.Insert(groups, 0, any(origin.Options))
	}
	for _, group := range groups {
		var values map[string]json.RawMessage
		encoded, _ := json.Marshal(group) // it was read from JSON
		_ = json.Unmarshal(encoded, &values)
		for key, value := range values {
			settings[strings.ReplaceAll(key, "_", "-")] = settingValue(value)
		}
	}
	for name, value := range m.Hyperparameters { // stored as text, whatever their type
		if settings[name] = value; json.Valid([]byte(value)) && value == strings.TrimSpace(value) && !strings.ContainsAny(value[:1], `"[{n`) {
			settings[name] = json.Number(value)
		}
	}
	if strings.HasPrefix(fmt.Sprint(settings["eval-split"]), "-") { // as data.Options spells none
		settings["eval-split"] = json.Number("0")
	}
	delete(settings, "folds-up-to")
	delete(settings, "quick-text")
	delete(settings, "monitor") // it has a column of its own
	if m.Length.Epochs > 0 {
		delete(settings, "total-steps") // it follows from the others
	}
	return settings
}

// settingValue leaves numbers and truth values as they are spelt. Empty text is a missing value.
func settingValue(value json.RawMessage) any {
	var text string
	var list []string
	switch {
	case json.Unmarshal(value, &text) == nil:
	case json.Unmarshal(value, &list) == nil:
		text = strings.Join(list, ",")
	case value[0] == '[' || value[0] == '{':
		text = string(value)
	default:
		return json.Number(value)
	}
	if text == "" {
		return nil
	}
	return text
}
