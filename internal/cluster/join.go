package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// links is this process's place in a job. TensorFlow cannot stop a server, so it lasts until exit.
type links struct {
	job
	data, heartbeat *lane
}

// process holds the links between one group's Close and the next Join.
var process struct {
	sync.Mutex
	started bool
	idle    *links
}

// Join returns nil unless TF_CONFIG describes a job of several workers.
// Otherwise it starts TensorFlow's server, which listens on every interface, and waits for the others.
func Join() (*Group, error) { return JoinContext(context.Background()) }

// JoinContext is Join, but gives up when ctx ends. The group that it returns does not depend on ctx.
func JoinContext(ctx context.Context) (*Group, error) {
	j, err := parseJob(os.Getenv(configVar))
	if err != nil || len(j.members) < 2 {
		return nil, err
	}
	workerTimeout, workerErr := timeoutFrom(workerTimeoutVar, defaultWorkerTimeout)
	joinTimeout, joinErr := timeoutFrom(joinTimeoutVar, defaultJoinTimeout)
	if err := errors.Join(workerErr, joinErr); err != nil {
		return nil, err
	}
	l, err := takeLinks(j)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	timedOut := func(who string) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%s did not join within %v; check that every task of %s is running and reachable, or raise %s",
			who, joinTimeout, configVar, joinTimeoutVar)
	}
	if absent := j.unreachable(waiting, true); absent != "" {
		return nil, timedOut(absent)
	}
	select {
	case o := <-startSum(l.heartbeat, make([]int64, len(j.members)*statusFields)):
		if err := into([]int64{}, o); err != nil {
			return nil, j.contactError(err)
		}
	case <-waiting.Done():
		return nil, timedOut("a worker whose port is open")
	}
	return newGroup(l, workerTimeout), nil
}

func takeLinks(j job) (*links, error) {
	process.Lock()
	defer process.Unlock()
	if !process.started {
		l, err := serve(j)
		process.started = err == nil
		return l, err
	}
	l := process.idle
	if l == nil || l.rank != j.rank || !slices.Equal(l.members, j.members) {
		return nil, errors.New("this process is in a job of several workers that is still running, has failed or has another " +
			configVar + "; TensorFlow cannot leave one, so start a new process")
	}
	process.idle = nil
	return l, nil
}

func returnLinks(l *links) {
	process.Lock()
	defer process.Unlock()
	process.idle = l
}

// taskName is TensorFlow's name for a rank. To TensorFlow the chief is just the first worker.
func taskName(rank int) string { return fmt.Sprintf("/job:worker/replica:0/task:%d", rank) }

func sessionConfig(j job) *pb.ConfigProto {
	return &pb.ConfigProto{
		DeviceCount:               map[string]int32{"GPU": 0},
		IntraOpParallelismThreads: 1,
		DeviceFilters:             []string{taskName(j.rank)},
		GraphOptions:              &pb.GraphOptions{RewriteOptions: &pb.RewriterConfig{DisableMetaOptimizer: true}},
		Experimental:              &pb.ConfigProto_Experimental{CollectiveGroupLeader: taskName(0)},
	}
}

func serve(j job) (*links, error) {
	// Otherwise the server, which comes first, would size the thread pool of the model's session.
	if err := os.Setenv("TF_OVERRIDE_GLOBAL_THREADPOOL", "1"); err != nil {
		return nil, err
	}
	tasks := map[int32]string{}
	for rank, m := range j.members {
		tasks[int32(rank)] = m.address
	}
	def, err := ir.Marshal(&pb.ServerDef{
		Cluster: &pb.ClusterDef{Job: []*pb.JobDef{{Name: "worker", Tasks: tasks}}},
		JobName: "worker", TaskIndex: int32(j.rank), Protocol: "grpc", DefaultSessionConfig: sessionConfig(j),
	})
	if err := errors.Join(err, tf.Load()); err != nil {
		return nil, err
	}
	server, err := tf.NewServer(def)
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen as %v: %w; check that no other program has that port", j.members[j.rank], err)
	}
	l := &links{job: j}
	if l.data, err = newLane(1, j, server.Target()); err != nil {
		return nil, err
	}
	l.heartbeat, err = newLane(2, j, server.Target())
	return l, err
}

// unreachable names the other workers whose ports take no connection before ctx ends. TensorFlow would
// wait for a late worker with ever longer pauses, and never says which one is missing.
func (j job) unreachable(ctx context.Context, retry bool) string {
	const attempt, pause = 5 * time.Second, 100 * time.Millisecond
	names := make([]string, len(j.members))
	var wg sync.WaitGroup
	for rank, m := range j.members {
		if rank == j.rank {
			continue
		}
		wg.Go(func() {
			for tries := 1; ; tries++ {
				conn, err := (&net.Dialer{Timeout: attempt}).DialContext(ctx, "tcp", m.address)
				if err == nil {
					_ = conn.Close()
					return
				}
				if !retry || ctx.Err() != nil {
					names[rank] = m.String()
					return
				}
				select {
				case <-time.After(pause * time.Duration(1+min(tries/50, 19))):
				case <-ctx.Done():
				}
			}
		})
	}
	wg.Wait()
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), ", ")
}

var tensorFlowOrigin = regexp.MustCompile(`^(From /job:\S+\n)+`)

// contactError explains a failure between workers, naming those that cannot be reached.
func (j job) contactError(cause error) error {
	time.Sleep(300 * time.Millisecond) // a dying process's connections can close before its port does
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	who := j.unreachable(ctx, false)
	if who == "" {
		who = "a worker"
	}
	reason, _, _ := strings.Cut(tensorFlowOrigin.ReplaceAllString(cause.Error(), ""), "\n") // the rest is gRPC's debugging text
	return fmt.Errorf("lost contact with %s: %s; restart all workers to resume from the last checkpoint", who, reason)
}
