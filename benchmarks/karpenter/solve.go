package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

type outcome struct {
	Finished bool    `json:"finished"`
	Seconds  float64 `json:"seconds"`
	Placed   int     `json:"placed"`
	Nodes    int     `json:"nodes"`
	Cost     float64 `json:"cost"`
}

func bySeconds(a, b outcome) int { return cmp.Compare(a.Seconds, b.Seconds) }

// Plans all the pods as one batch on an empty cluster, with the provisioner's default options.
func solve(ctx context.Context, load workload, limit time.Duration) (outcome, error) {
	kube, now := fake.NewFakeClient(), clock.RealClock{}
	cluster := state.NewCluster(now, kube, nil)
	recorder := events.NewRecorder(&record.FakeRecorder{})
	settings := []scheduling.Options{
		scheduling.DisableReservedCapacityFallback,
		scheduling.MinValuesPolicy(options.MinValuesPolicyStrict),
		scheduling.NumConcurrentReconciles(runtime.NumCPU()),
	}
	// The scheduler sorts them in place.
	pods := slices.Clone(load.pods)
	runtime.GC()

	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	start := time.Now()
	topology, err := scheduling.NewTopology(ctx, kube, cluster, nil, load.pools, load.types, pods, settings...)
	if err != nil {
		return outcome{}, fmt.Errorf("building the topology: %w", err)
	}
	scheduler := scheduling.NewScheduler(
		ctx, kube, load.pools, cluster, nil, topology, load.types, load.daemons, recorder, now, nil, nil, settings...)
	results, err := scheduler.Solve(limited, pods)
	found := outcome{Finished: err == nil, Seconds: time.Since(start).Seconds()}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return outcome{}, fmt.Errorf("solving: %w", err)
	}

	for _, claim := range results.TruncateInstanceTypes(ctx, scheduling.MaxInstanceTypes).NewNodeClaims {
		found.Nodes++
		found.Placed += len(claim.Pods)
		found.Cost += cheapestLaunch(claim.InstanceTypeOptions, claim.Requirements)
	}
	return found, nil
}
