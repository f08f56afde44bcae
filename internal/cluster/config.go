package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graphtrain/graphtrain/internal/charset"
)

// The environment variables that describe a job.
const (
	configVar        = "TF_CONFIG"
	secretVar        = "GRAPHTRAIN_SECRET"
	workerTimeoutVar = "GRAPHTRAIN_WORKER_TIMEOUT"
	joinTimeoutVar   = "GRAPHTRAIN_JOIN_TIMEOUT"
)

const (
	defaultWorkerTimeout = time.Minute
	// The wait for workers to start covers image pulls and a long scan of the data.
	defaultJoinTimeout = 30 * time.Minute

	configExample = `{"cluster":{"worker":["host0:2222","host1:2222"]},"task":{"type":"worker","index":0}}`
)

// settings is what the environment says about a job of several workers.
type settings struct {
	job
	key                        []byte
	workerTimeout, joinTimeout time.Duration
}

// readSettings returns nil unless there are several workers and nothing is wrong.
func readSettings() (*settings, error) {
	j, err := parseJob(os.Getenv(configVar))
	if err != nil || len(j.members) < 2 {
		return nil, err
	}
	key, keyErr := takeKey()
	workerTimeout, workerErr := timeoutFrom(workerTimeoutVar, defaultWorkerTimeout)
	joinTimeout, joinErr := timeoutFrom(joinTimeoutVar, defaultJoinTimeout)
	if err := errors.Join(keyErr, workerErr, joinErr); err != nil {
		return nil, err
	}
	return &settings{j, key, workerTimeout, joinTimeout}, nil
}

// Prepare finds what Join would refuse in the environment, before any time goes into reading data.
// Like Join, it takes a worker's secret out of the environment.
func Prepare() error {
	_, err := readSettings()
	return err
}

// IsConfigured reports whether the environment describes several workers.
func IsConfigured() bool {
	j, err := parseJob(os.Getenv(configVar))
	return err == nil && len(j.members) > 1
}

// job is the workers by rank, and which of them this process is.
type job struct {
	members []member
	rank    int
}

// member is one task, under the name that TF_CONFIG gives it.
type member struct {
	role    string
	index   int
	address string
}

func (m member) String() string { return fmt.Sprintf("%s %d (%s)", m.role, m.index, m.address) }

// tfConfig holds the keys that we read. Launchers add others.
type tfConfig struct {
	Cluster map[string][]string
	Task    *struct {
		Type  string
		Index json.Number // templates often quote it
	}
	RPCLayer string `json:"rpc_layer"`
}

// parseJob reads the value of TF_CONFIG. If that is empty, the job has no members.
func parseJob(text string) (job, error) {
	text = strings.TrimSpace(string(charset.Decode([]byte(text))))
	if text == "" {
		return job{}, nil
	}
	var config tfConfig
	err := json.Unmarshal([]byte(text), &config)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("it is not JSON: at byte %d, %w", syntax.Offset, err)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%s cannot be a JSON %s", cmp.Or(strings.ToLower(mismatch.Field), "it"), mismatch.Value)
	}
	var j job
	if err == nil {
		j, err = config.job()
	}
	if err != nil {
		return job{}, fmt.Errorf("%s: %w; unset it to train alone, or write it like %s", configVar, err, configExample)
	}
	return j, nil
}

func (c tfConfig) job() (j job, err error) {
	if len(c.Cluster) == 0 && c.Task == nil {
		return j, nil
	}
	if c.RPCLayer != "" && c.RPCLayer != "grpc" {
		return j, fmt.Errorf("rpc_layer is %q, but only grpc is supported", c.RPCLayer)
	}
	if j.members, err = c.members(); err != nil {
		return j, err
	}
	if c.Task == nil {
		if len(j.members) > 1 {
			return j, errors.New("it has no task to say which worker this is")
		}
		return j, nil
	}
	if !slices.Contains(roles, c.Task.Type) {
		return j, unusedRole(c.Task.Type)
	}
	index, err := strconv.Atoi(cmp.Or(c.Task.Index.String(), "0"))
	j.rank = slices.IndexFunc(j.members, func(m member) bool { return m.role == c.Task.Type && m.index == index })
	if err != nil || j.rank < 0 {
		return j, fmt.Errorf("the task is %s %s, but the cluster lists %d of that type, counted from 0",
			c.Task.Type, c.Task.Index, len(c.Cluster[c.Task.Type]))
	}
	return j, nil
}

// roles is in order of rank. "master" is the chief's old name.
var roles = []string{"chief", "master", "worker"}

func (c tfConfig) members() ([]member, error) {
	for _, role := range slices.Sorted(maps.Keys(c.Cluster)) {
		if !slices.Contains(roles, role) && len(c.Cluster[role]) > 0 {
			return nil, unusedRole(role)
		}
	}
	if chiefs := len(c.Cluster["chief"]) + len(c.Cluster["master"]); chiefs > 1 {
		return nil, fmt.Errorf("the cluster has %d chiefs, but there can be only one", chiefs)
	}
	var members []member
	for _, role := range roles {
		for index, address := range c.Cluster[role] {
			host, port, err := net.SplitHostPort(address)
			if number, _ := strconv.ParseUint(port, 10, 32); err != nil || host == "" || number < 1 || number > 65535 ||
				strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '/' }) {
				return nil, fmt.Errorf("the address of %s %d is %q, which is not host:port", role, index, address)
			}
			if i := slices.IndexFunc(members, func(m member) bool { return m.address == address }); i >= 0 {
				return nil, fmt.Errorf("%s %d has the same address as %v", role, index, members[i])
			}
			members = append(members, member{role, index, address})
		}
	}
	if len(members) == 0 {
		return nil, errors.New("its cluster lists no workers")
	}
	return members, nil
}

func unusedRole(role string) error {
	return fmt.Errorf("it has a task of type %q, but a job has only workers and at most one chief, "+
		"which all hold the weights and share the evaluation", role)
}

// timeoutFrom reads a duration from the environment.
func timeoutFrom(name string, fallback time.Duration) (time.Duration, error) {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return fallback, nil
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < time.Second {
		return 0, fmt.Errorf("%s is %q, but must be a duration of at least 1s, such as 90s or 5m", name, text)
	}
	return timeout, nil
}
