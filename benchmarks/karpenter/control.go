package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	kwok "sigs.k8s.io/karpenter/kwok/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/apis"
	"sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator"
)

// Prints the CRDs that the controller needs.
func printCRDs() error {
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": slices.Concat(apis.CRDs, kwokapis.CRDs)}
	return json.NewEncoder(os.Stdout).Encode(list)
}

// Runs every controller of Karpenter, with its KWOK provider selling the catalog in the file $CATALOG.
// Karpenter reads its own settings from the environment.
func control() error {
	var catalog []catalogEntry
	text, err := os.ReadFile(os.Getenv("CATALOG"))
	if err == nil {
		err = json.Unmarshal(text, &catalog)
	}
	if err != nil {
		return fmt.Errorf("reading the catalog: %w", err)
	}
	types := instanceTypes(catalog)
	os.Args = os.Args[:1]
	ctx, op := operator.NewOperator()
	kube := op.GetClient()
	provider := kwok.NewCloudProvider(ctx, kube, types)
	// The provider is given twice since no NodeOverlay decorates it.
	all := controllers.NewControllers(ctx, op.Manager, op.Clock, kube, op.EventRecorder, provider, provider,
		state.NewCluster(op.Clock, kube, provider), op.InstanceTypeStore, op.PredictionStore)
	op.WithControllers(ctx, all...).Start(ctx)
	return nil
}
