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

	"github.com/graphtrain/graphtrain/internal/cluster/divert"
	"github.com/graphtrain/graphtrain/internal/graph/ir"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tf"
)

// links is this process's place in a job. TensorFlow cannot stop a server, so it lasts until exit.
type links struct {
	*tunnel
	data, heartbeat *lane
}

// process holds the links between one group's Close and the next Join.
var process struct {
	sync.Mutex
	started bool
	idle    *links
}

// Join returns nil unless TF_CONFIG describes a job of several workers.
// Otherwise it listens on this worker's port for those who know GRAPHTRAIN_SECRET, and waits for the others.
func Join() (*Group, error) { return JoinContext(context.Background()) }

// JoinContext is Join, but gives up when ctx ends. The group that it returns does not depend on ctx.
func JoinContext(ctx context.Context) (*Group, error) {
	s, err := readSettings()
	if s == nil {
		return nil, err
	}
	l, err := takeLinks(s.job, s.key)
	if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, s.joinTimeout)
	defer cancel()
	timedOut := func(who string) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%s did not join within %v; check that every task of %s is running and reachable, or raise %s",
			who, s.joinTimeout, configVar, joinTimeoutVar)
	}
	absent, err := l.awaitOthers(waiting)
	if err != nil {
		return nil, err
	}
	if absent != "" {
		return nil, timedOut(absent)
	}
	select {
	case o := <-startSum(l.heartbeat, make([]int64, len(l.members)*statusFields)):
		if err := into([]int64{}, o); err != nil {
			return nil, l.contactError(err)
		}
	case <-waiting.Done():
		return nil, timedOut("a worker whose port is open")
	}
	return newGroup(l, s.workerTimeout), nil
}

func takeLinks(j job, key []byte) (*links, error) {
	process.Lock()
	defer process.Unlock()
	if !process.started {
		t, err := newTunnel(j, key)
		if err != nil {
			return nil, err
		}
		process.started = true
		return serve(t)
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
		Experimental: &pb.ConfigProto_Experimental{
			CollectiveGroupLeader: taskName(0),
			DisableThreadSpinning: true, // the tunnel needs the core
			RecvBufMaxChunk:       -1,   // or a tensor is copied in pieces of 4 KB
		},
	}
}

// serve starts TensorFlow's server behind the tunnel.
func serve(t *tunnel) (_ *links, err error) {
	defer func() {
		if err != nil {
			_ = t.port.Close() // err is the cause
		}
	}()
	if err := errors.Join(setServerEnvironment(), tf.Load()); err != nil {
		return nil, err
	}
	var server *tf.Server
	sockets, err := divert.Start(t.rank, len(t.members), func(addresses []string) (err error) {
		server, err = newServer(t.job, addresses)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot train with several workers, as TensorFlow's server cannot be kept off the network: %w", err)
	}
	if err := server.Start(); err != nil {
		return nil, err
	}
	t.carry(sockets)
	l := &links{tunnel: t}
	if l.data, err = newLane(1, t.job, server.Target()); err != nil {
		return nil, err
	}
	l.heartbeat, err = newLane(2, t.job, server.Target())
	return l, err
}

func setServerEnvironment() error {
	const grpcOptions = "TF_GRPC_DEFAULT_OPTIONS"
	return errors.Join(
		// Otherwise the server, which comes first, would size the thread pool of the model's session.
		os.Setenv("TF_OVERRIDE_GLOBAL_THREADPOOL", "1"),
		// Otherwise gRPC would go around the tunnel, to the host in http_proxy.
		os.Setenv(grpcOptions, strings.TrimSuffix("grpc.enable_http_proxy=0,"+os.Getenv(grpcOptions), ",")),
	)
}

func newServer(j job, addresses []string) (*tf.Server, error) {
	tasks := map[int32]string{}
	for rank, address := range addresses {
		tasks[int32(rank)] = address
	}
	def, err := ir.Marshal(&pb.ServerDef{
		Cluster: &pb.ClusterDef{Job: []*pb.JobDef{{Name: "worker", Tasks: tasks}}},
		JobName: "worker", TaskIndex: int32(j.rank), Protocol: "grpc", DefaultSessionConfig: sessionConfig(j),
	})
	if err != nil {
		return nil, err
	}
	return tf.NewServer(def)
}

// awaitOthers names the workers that have not proved themselves when ctx ends, and fails if something else answers for one.
// TensorFlow would wait for a late worker with ever longer pauses, and never says which one is missing.
func (t *tunnel) awaitOthers(ctx context.Context) (absent string, err error) {
	const shortPause, longPause = 100 * time.Millisecond, 2 * time.Second
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	absent = t.failing(func(rank int) error {
		for tries := 1; ; tries++ {
			conn, err := t.dial(ctx, rank)
			if err == nil {
				_ = conn.Close()
				return nil
			}
			if _, ok := errors.AsType[*strangerError](err); ok {
				giveUp(err)
			}
			select {
			case <-time.After(min(shortPause*time.Duration(1+tries/50), longPause)):
			case <-ctx.Done():
				return err
			}
		}
	})
	if stranger, ok := errors.AsType[*strangerError](context.Cause(ctx)); ok {
		time.Sleep(longPause + time.Second) // so that its next try finds this worker, and it reports the mismatch too
		return "", stranger
	}
	return absent, nil
}

// failing runs a check on all other workers at once, and names those for which it fails.
func (j job) failing(check func(rank int) error) string {
	names := make([]string, len(j.members))
	var wg sync.WaitGroup
	for rank, m := range j.members {
		wg.Go(func() {
			if rank != j.rank && check(rank) != nil {
				names[rank] = m.String()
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
	who := j.failing(func(rank int) error {
		conn, err := net.DialTimeout("tcp", j.members[rank].address, time.Second)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
	if who == "" {
		who = "a worker"
	}
	reason, _, _ := strings.Cut(tensorFlowOrigin.ReplaceAllString(cause.Error(), ""), "\n") // the rest is gRPC's debugging text
	return fmt.Errorf("lost contact with %s: %s; restart all workers to resume from the last checkpoint", who, reason)
}
