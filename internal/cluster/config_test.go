package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestConfigsAsLaunchersWriteThem(t *testing.T) {
	two := []member{{"worker", 0, "a:1"}, {"worker", 1, "b:2"}}
	withChief := append([]member{{"chief", 0, "[fd00::1]:3"}}, two...)
	for text, want := range map[string]job{
		"":    {},
		"{}":  {},
		" \n": {},
		`{"cluster":{"worker":["a:1","b:2"]},"task":{"type":"worker","index":1}}`:                                            {two, 1},
		"\ufeff{\r\n\"cluster\": {\"worker\": [\"a:1\", \"b:2\"]},\r\n\"task\": {\"type\": \"worker\", \"index\": \"1\"}}\n": {two, 1},
		`{"cluster":{"worker":["a:1","b:2"],"ps":[]},"task":{"type":"worker","index":0,"trial":"7"},"environment":"cloud"}`:  {two, 0},
		`{"cluster":{"worker":["a:1","b:2"],"chief":["[fd00::1]:3"]},"task":{"type":"worker","index":0},"rpc_layer":"grpc"}`: {withChief, 1},
		`{"cluster":{"worker":["a:1","b:2"],"chief":["[fd00::1]:3"]},"task":{"type":"chief"}}`:                               {withChief, 0},
	} {
		got, err := parseJob(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestBadConfigsNameTheCause(t *testing.T) {
	const task = `"task":{"type":"worker","index":0}}`
	for text, want := range map[string]string{
		`{'cluster': {}}`:                     "not JSON: at byte 2",
		`{"cluster":`:                         "not JSON",
		`[]`:                                  "it cannot be a JSON array",
		`{"cluster":{"worker":"a:1"},` + task: "cluster cannot be a JSON string",
		`{` + task:                            "lists no workers",
		`{"cluster":{"worker":["a:1"],"ps":["b:1"]},` + task:                 `type "ps"`,
		`{"cluster":{"worker":["a:1"]},"task":{"type":"evaluator"}}`:         `type "evaluator"`,
		`{"cluster":{"worker":["a:1","b:1"]}}`:                               "no task",
		`{"cluster":{"worker":["a:1"]},"task":{"type":"worker","index":1}}`:  "the task is worker 1, but the cluster lists 1",
		`{"cluster":{"worker":["a:1"]},"task":{"type":"worker","index":-1}}`: "the task is worker -1",
		`{"cluster":{"worker":["a:1"]},"task":{"type":"chief","index":0}}`:   "the cluster lists 0",
		`{"cluster":{"chief":["a:1"],"master":["b:1"]},` + task:              "2 chiefs",
		`{"cluster":{"worker":["a"]},` + task:                                "not host:port",
		`{"cluster":{"worker":["a:0"]},` + task:                              "not host:port",
		`{"cluster":{"worker":["a:65536"]},` + task:                          "not host:port",
		`{"cluster":{"worker":[" a:1"]},` + task:                             "not host:port",
		`{"cluster":{"worker":["grpc://a:1"]},` + task:                       "not host:port",
		`{"cluster":{"worker":["a:1","a:1"]},` + task:                        "worker 1 has the same address as worker 0",
		`{"cluster":{"worker":["a:1"]},"rpc_layer":"grpc+verbs",` + task:     "only grpc",
	} {
		_, err := parseJob(text)
		assert.ErrorContains(t, err, want, text)
		assert.ErrorContains(t, err, "TF_CONFIG: ", text)
	}
}

func TestBadTimeoutsAreRefused(t *testing.T) {
	for _, text := range []string{"60", "soon", "10ms", "-1s"} {
		t.Setenv(workerTimeoutVar, text)
		_, err := timeoutFrom(workerTimeoutVar, defaultWorkerTimeout)
		assert.ErrorContains(t, err, "such as 90s")
	}
}

func TestOneWorkerStartsNoServer(t *testing.T) {
	t.Setenv(configVar, `{"cluster":{"worker":["localhost:2222"]},"task":{"type":"worker","index":0}}`)
	g, err := Join()
	require.NoError(t, err)
	require.Nil(t, g)
	assert.False(t, process.started)

	messages, err := g.Gather([]byte("alone"))
	require.NoError(t, err)
	assert.Equal(t, [][]byte{[]byte("alone")}, messages)
	assert.Equal(t, []int{0, 1}, []int{g.Rank(), g.Size()})
	assert.NoError(t, g.Close())
}

func FuzzParseJob(f *testing.F) {
	f.Add(configExample)
	f.Fuzz(func(t *testing.T, text string) {
		if j, err := parseJob(text); err == nil && len(j.members) > 0 {
			assert.NotEmpty(t, j.members[j.rank].address)
		}
	})
}
