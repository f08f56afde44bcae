package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/cli/internal/pointfmt"
	"github.com/graphtrain/graphtrain/internal/rundir"
	"github.com/graphtrain/graphtrain/internal/setting"
)

func newCompareCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "compare DIR...",
		Short: "List runs with the settings that differ, and their scores",
		Long: `List every run under each DIR, best first, with the settings that differ
and the best and last value of what each run monitors. It needs no libtensorflow.`,
		Example: `  train compare runs
  train compare runs/lr-* --format csv > sweep.csv`,
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				return usageErrorf("compare needs at least one run, or a directory that holds runs")
			}
			paths, unreadable := findRunDirs(dirs)
			if len(paths) == 0 {
				return unreadable
			}
			var runs []runSummary
			for _, path := range paths {
				run, err := summarizeRun(cmd.Context(), path)
				for _, warning := range run.warnings {
					fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s\n", pointfmt.Printable(warning))
				}
				runs, unreadable = append(runs, run), errors.Join(unreadable, err)
			}
			slices.SortStableFunc(runs, betterRun)
			names, records := comparison(runs, format == "table")
			if _, err := io.WriteString(cmd.OutOrStdout(), pointfmt.Records(format, names, records)); err != nil {
				return err
			}
			if slices.Contains(names, scoredOnColumn) {
				fmt.Fprintf(cmd.ErrOrStderr(),
					"The runs were scored on different examples; compare those with the same %s.\n", scoredOnColumn)
			}
			return unreadable
		},
	}
	cmd.Flags().Var(setting.Choice(&format, "table", "csv", "json"), "format", "table, csv or json")
	return cmd
}

// betterRun ranks the runs that share a monitor and a split, and puts those without a score last.
func betterRun(a, b runSummary) int {
	switch {
	case a.loop.Best == nil && b.loop.Best == nil:
		return 0
	case a.loop.Best == nil:
		return 1
	case b.loop.Best == nil:
		return -1
	}
	byScore := cmp.Compare(b.loop.Best.Value, a.loop.Best.Value)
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
func comparison(runs []runSummary, rounded bool) (names []string, records [][]pointfmt.Field) {
	records = make([][]pointfmt.Field, len(runs))
	add := func(name string, field func(runSummary) pointfmt.Field) {
		names = append(names, name)
		for i, run := range runs {
			records[i] = append(records[i], field(run))
		}
	}
	text := func(s string) pointfmt.Field { return pointfmt.Field{Text: s} }
	count := func(n int) pointfmt.Field { return pointfmt.Field{Text: strconv.Itoa(n), Literal: true} }
	score := func(value rundir.Number, known bool) pointfmt.Field {
		if !known {
			return pointfmt.Field{}
		} else if rounded {
			return pointfmt.Field{Text: strings.TrimSuffix(fmt.Sprintf("%#.4g", float64(value)), "."), Literal: true}
		}
		return pointfmt.Field{Text: pointfmt.Number(float64(value), 32), Literal: true} // as in the curves
	}
	ifBest := func(field func(*rundir.Best) pointfmt.Field) func(runSummary) pointfmt.Field {
		return func(r runSummary) pointfmt.Field {
			if r.loop.Best == nil {
				return pointfmt.Field{}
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

	add("run", func(r runSummary) pointfmt.Field { return text(r.path) })
	settings := differingSettings(runs)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		heading := name
		if slices.Contains(fixed, name) || strings.HasPrefix(name, "last_") { // a model may call its option anything
			heading = "option " + name
		}
		add(heading, func(r runSummary) pointfmt.Field { return settings[name][r.path] })
	}
	add("status", func(r runSummary) pointfmt.Field { return text(r.status) })
	add("epoch", func(r runSummary) pointfmt.Field {
		if r.status == statusDamaged {
			return pointfmt.Field{}
		}
		return count(r.loop.Epoch)
	})
	add("split", func(r runSummary) pointfmt.Field { return text(r.split()) })
	if len(examples) > 1 {
		add(scoredOnColumn, func(r runSummary) pointfmt.Field { return text(fmt.Sprintf("%.8s", r.scoredOn())) })
	}
	add("monitor", func(r runSummary) pointfmt.Field { return text(r.manifest.Settings.Monitor()) })
	add("best", ifBest(func(b *rundir.Best) pointfmt.Field { return score(b.Value, true) }))
	add("best_epoch", ifBest(func(b *rundir.Best) pointfmt.Field { return count(b.Epoch) }))
	add("last", func(r runSummary) pointfmt.Field { return score(r.last(r.tag())) })
	// Runs that monitor different values can still be compared by their last ones.
	if tags = slices.Compact(slices.Sorted(slices.Values(tags))); len(tags) > 1 {
		for _, tag := range tags {
			if slices.ContainsFunc(runs, func(r runSummary) bool { return r.status != statusDamaged && r.tag() != tag }) {
				add("last_"+tag, func(r runSummary) pointfmt.Field { return score(r.last(tag)) })
			}
		}
	}
	return names, records
}

// differingSettings returns fields by the name of their flag, and then by the run's path.
func differingSettings(runs []runSummary) map[string]map[string]pointfmt.Field {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r runSummary) bool { return r.status == statusDamaged })
	settings := map[string]map[string]pointfmt.Field{}
	for _, run := range runs {
		for name, field := range runSettings(run.manifest) {
			if settings[name] == nil {
				settings[name] = map[string]pointfmt.Field{}
			}
			settings[name][run.path] = field
		}
	}
	for name, byRun := range settings {
		if !slices.ContainsFunc(runs, func(r runSummary) bool { return byRun[r.path] != byRun[runs[0].path] }) {
			delete(settings, name)
		}
		// A column has one type: beside "256,128", "64" is text too.
		if slices.ContainsFunc(runs, func(r runSummary) bool { return byRun[r.path].Text != "" && !byRun[r.path].Literal }) {
			for path, field := range byRun {
				byRun[path] = pointfmt.Field{Text: field.Text}
			}
		}
	}
	return settings
}

func runSettings(m *rundir.Manifest) map[string]pointfmt.Field {
	settings := map[string]pointfmt.Field{"model": {Text: m.Model}}
	groups := []any{m.Settings, m.Length}
	if origin := m.Data.Origin; origin != nil {
		settings["data"], groups = pointfmt.Field{Text: origin.Source}, slices.Insert(groups, 0, any(origin.Options))
	}
	for _, group := range groups {
		var values map[string]json.RawMessage
		encoded, _ := json.Marshal(group) // it was read from JSON
		_ = json.Unmarshal(encoded, &values)
		for key, value := range values {
			settings[strings.ReplaceAll(key, "_", "-")] = settingField(value)
		}
	}
	for name, value := range m.Hyperparameters { // stored as text, whatever their type
		isLiteral := json.Valid([]byte(value)) && value == strings.TrimSpace(value) && !strings.ContainsAny(value[:1], `"[{n`)
		settings[name] = pointfmt.Field{Text: value, Literal: isLiteral}
	}
	if strings.HasPrefix(settings["eval-split"].Text, "-") { // as data.Options spells none
		settings["eval-split"] = pointfmt.Field{Text: "0", Literal: true}
	}
	delete(settings, "monitor") // it has a column of its own
	if m.Length.Epochs > 0 {
		delete(settings, "total-steps") // it follows from the others
	}
	return settings
}

func settingField(value json.RawMessage) pointfmt.Field {
	var text string
	var list []string
	switch {
	case json.Unmarshal(value, &text) == nil:
		return pointfmt.Field{Text: text}
	case json.Unmarshal(value, &list) == nil:
		return pointfmt.Field{Text: strings.Join(list, ",")}
	}
	return pointfmt.Field{Text: string(value), Literal: value[0] != '[' && value[0] != '{'}
}
