package check

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

type variable struct {
	Name, Value string
	From        struct {
		Field struct {
			Path string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
		Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
	} `yaml:"valueFrom"`
}

type container struct {
	Args         []string
	Env          []variable
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type pod struct {
	Spec struct {
		Subdomain  string
		Containers []container
		Volumes    []struct {
			Name  string
			Claim struct {
				Name string `yaml:"claimName"`
			} `yaml:"persistentVolumeClaim"`
		}
	}
}

// manifest holds the fields of all our kinds that the tests read.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Modes                    []string `yaml:"accessModes"`
		Template                 pod
		CompletionMode           string `yaml:"completionMode"`
		Completions, Parallelism int
		ClusterIP                string `yaml:"clusterIP"`
		Selector                 map[string]string
		Ports                    []struct{ Port int }
	}
}

func readManifest(t *testing.T, file, kind string) manifest {
	decoder := yaml.NewDecoder(strings.NewReader(readFile(t, "deploy/"+file)))
	for {
		var m manifest
		err := decoder.Decode(&m)
		require.False(t, errors.Is(err, io.EOF), "%s has no %s", file, kind)
		require.NoError(t, err)
		if m.Kind == kind {
			return m
		}
	}
}

func readPods(t *testing.T) map[string]pod {
	return map[string]pod{
		"Job":     readManifest(t, "job.yaml", "Job").Spec.Template,
		"workers": readManifest(t, "workers.yaml", "Job").Spec.Template,
	}
}

func (c container) logdir(t *testing.T) string {
	i := slices.Index(c.Args, "--logdir")
	require.GreaterOrEqual(t, i, 0, "without --logdir, each pod would start a new run")
	return c.Args[i+1]
}

func TestRunsOutliveThePod(t *testing.T) {
	volumes := map[string]struct{ file, mode string }{
		"Job": {"volume.yaml", "ReadWriteOnce"}, "workers": {"shared-volume.yaml", "ReadWriteMany"},
	}
	for kind, p := range readPods(t) {
		claim := readManifest(t, volumes[kind].file, "PersistentVolumeClaim")
		assert.Equal(t, []string{volumes[kind].mode}, claim.Spec.Modes, kind)
		c, claims := p.Spec.Containers[0], map[string]string{}
		for _, volume := range p.Spec.Volumes {
			claims[volume.Name] = volume.Claim.Name
		}
		var holder string
		for _, mount := range c.VolumeMounts {
			if strings.HasPrefix(c.logdir(t), mount.MountPath+"/") {
				holder = claims[mount.Name]
			}
		}
		assert.Equal(t, claim.Metadata.Name, holder, kind)
	}
}

// asWorker returns the workers' container with the variables that Kubernetes would give the pod of an index.
func asWorker(t *testing.T, index int, secret string) container {
	c := readPods(t)["workers"].Spec.Containers[0]
	for i := range c.Env {
		v := &c.Env[i]
		for _, earlier := range c.Env[:i] {
			v.Value = strings.ReplaceAll(v.Value, "$("+earlier.Name+")", earlier.Value)
		}
		if v.From.Field.Path == "metadata.annotations['batch.kubernetes.io/job-completion-index']" {
			v.Value = strconv.Itoa(index)
		}
		if from := v.From.Secret; from.Name != "" {
			for _, file := range []string{"deploy/workers.yaml", "docs/reference/containers.md"} {
				assert.Contains(t, readFile(t, file), "kubectl create secret generic "+from.Name+" --from-file="+from.Key+"=")
			}
			v.Value = secret
		}
	}
	return c
}

func TestEachWorkerGetsItsRankTheOthersNamesAndTheSecret(t *testing.T) {
	job, service := readManifest(t, "workers.yaml", "Job"), readManifest(t, "workers.yaml", "Service")
	assert.Equal(t, "Indexed", job.Spec.CompletionMode)
	assert.Equal(t, job.Spec.Completions, job.Spec.Parallelism)
	assert.Equal(t, "None", service.Spec.ClusterIP)
	assert.Equal(t, map[string]string{"batch.kubernetes.io/job-name": job.Metadata.Name}, service.Spec.Selector)
	assert.Equal(t, service.Metadata.Name, job.Spec.Template.Spec.Subdomain)
	var addresses []string
	for index := range job.Spec.Completions {
		addresses = append(addresses, fmt.Sprintf(`"%s-%d.%s:%d"`, job.Metadata.Name, index, service.Metadata.Name, service.Spec.Ports[0].Port))
	}
	require.Greater(t, len(addresses), 1)
	for index := range addresses {
		env := map[string]string{}
		for _, v := range asWorker(t, index, "from the Secret").Env {
			env[v.Name] = v.Value
		}
		assert.JSONEq(t, fmt.Sprintf(`{"cluster":{"worker":[%s]},"task":{"type":"worker","index":%d}}`, strings.Join(addresses, ","), index),
			env["TF_CONFIG"])
		assert.Equal(t, "from the Secret", env["GRAPHTRAIN_SECRET"])
	}
}
