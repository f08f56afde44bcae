// Package rowvalues takes a Go struct or map for a row of a table.
package rowvalues

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Of returns a row's columns in order, and their values, or nil if it is neither a struct nor a map with string keys.
// A column that differs only in case from one of known gets that name.
func Of(row any, known ...string) (names []string, values map[string]any) {
	values = map[string]any{}
	add := func(name string, value any) {
		if i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) }); i >= 0 && !slices.Contains(known, name) {
			name = known[i]
		}
		names, values[name] = append(names, name), value
	}
	switch v := reflect.Indirect(reflect.ValueOf(row)); {
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		for key, value := range v.Seq2() {
			add(key.String(), value.Interface())
		}
		slices.Sort(names)
	case v.Kind() == reflect.Struct:
		for _, f := range reflect.VisibleFields(v.Type()) {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if value, err := v.FieldByIndexErr(f.Index); err == nil && f.IsExported() && !f.Anonymous && tag != "-" {
				add(cmp.Or(tag, f.Name), value.Interface())
			}
		}
	default:
		return nil, nil
	}
	return names, values
}
