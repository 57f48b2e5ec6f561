package main

import (
	"cmp"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/utils/daemonset"
	"sigs.k8s.io/karpenter/pkg/utils/nodepool"
)

type workload struct {
	pools []*v1.NodePool
	// By the name of the pool.
	types   map[string][]*cloudprovider.InstanceType
	daemons []*corev1.Pod
	pods    []*corev1.Pod
}

func readWorkload(given input) (workload, error) {
	load := workload{types: map[string][]*cloudprovider.InstanceType{}}
	for index, item := range given.Items {
		if err := load.add(item); err != nil {
			return load, fmt.Errorf("item %d: %w", index, err)
		}
	}
	nodepool.OrderByWeight(load.pools)
	for _, pool := range load.pools {
		class := pool.Spec.Template.Spec.NodeClassRef
		if class == nil || given.Catalogs[class.Name] == nil {
			return load, fmt.Errorf("NodePool %s has no EC2NodeClass", pool.Name)
		}
		load.types[pool.Name] = instanceTypes(given.Catalogs[class.Name])
	}
	return load, nil
}

func (load *workload) add(item json.RawMessage) error {
	var head metav1.TypeMeta
	if err := json.Unmarshal(item, &head); err != nil {
		return err
	}
	switch head.Kind {
	case "EC2NodeClass":
		// Its effect is in the catalog.
	case "NodePool":
		var pool v1.NodePool
		if err := json.Unmarshal(item, &pool); err != nil {
			return err
		}
		load.pools = append(load.pools, &pool)
	case "DaemonSet":
		var owner appsv1.DaemonSet
		if err := json.Unmarshal(item, &owner); err != nil {
			return err
		}
		load.daemons = append(load.daemons, podOf(owner.Namespace, owner.Name, owner.Spec.Template))
	case "Deployment":
		var owner appsv1.Deployment
		if err := json.Unmarshal(item, &owner); err != nil {
			return err
		}
		for index := range ptr.Deref(owner.Spec.Replicas, 1) {
			name := fmt.Sprintf("%s-%d", owner.Name, index)
			load.pods = append(load.pods, podOf(owner.Namespace, name, owner.Spec.Template))
		}
	default:
		return fmt.Errorf("a workload cannot hold a %q", head.Kind)
	}
	return nil
}

func podOf(namespace, name string, template corev1.PodTemplateSpec) *corev1.Pod {
	// This helper turns limits into requests, as the API server does for any pod.
	pod := daemonset.PodForDaemonSet(&appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: *template.DeepCopy()}})
	pod.Namespace, pod.Name = cmp.Or(namespace, metav1.NamespaceDefault), name
	pod.UID = types.UID(pod.Namespace + "/" + name)
	pod.Labels, pod.Annotations = template.Labels, template.Annotations
	pod.Status.Phase = corev1.PodPending
	return pod
}
