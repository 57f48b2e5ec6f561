package main

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"
)

const sizeLabel = "karpenter.k8s.aws/instance-size"

var accelerators = []corev1.ResourceName{
	"nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore",
}

type catalogEntry struct {
	Name        string              `json:"name"`
	Labels      map[string]string   `json:"labels"`
	Capacity    corev1.ResourceList `json:"capacity"`
	Allocatable corev1.ResourceList `json:"allocatable"`
	Offerings   []struct {
		Zone         string  `json:"zone"`
		CapacityType string  `json:"capacityType"`
		PricePerHour float64 `json:"pricePerHour"`
	} `json:"offerings"`
}

// As in Karpenter's AWS provider, every label of the catalog is well known, and a type says which it lacks.
func instanceTypes(catalog []catalogEntry) []*cloudprovider.InstanceType {
	keys := sets.New[string]()
	for _, entry := range catalog {
		keys.Insert(slices.Collect(maps.Keys(entry.Labels))...)
	}
	v1.WellKnownLabels.Insert(keys.UnsortedList()...)
	var all []*cloudprovider.InstanceType
	for _, entry := range catalog {
		all = append(all, instanceType(entry, keys))
	}
	return all
}

func instanceType(entry catalogEntry, keys sets.Set[string]) *cloudprovider.InstanceType {
	it := &cloudprovider.InstanceType{
		Name:         entry.Name,
		Requirements: scheduling.NewLabelRequirements(entry.Labels),
		Capacity:     entry.Capacity,
		Overhead:     &cloudprovider.InstanceTypeOverhead{KubeReserved: resources.Subtract(entry.Capacity, entry.Allocatable)},
	}
	for key := range keys {
		if !it.Requirements.Has(key) {
			it.Requirements.Add(scheduling.NewRequirement(key, corev1.NodeSelectorOpDoesNotExist))
		}
	}
	var zones, capacityTypes []string
	for _, offering := range entry.Offerings {
		zones, capacityTypes = append(zones, offering.Zone), append(capacityTypes, offering.CapacityType)
		labels := map[string]string{corev1.LabelTopologyZone: offering.Zone, v1.CapacityTypeLabelKey: offering.CapacityType}
		it.Offerings = append(it.Offerings, &cloudprovider.Offering{
			Requirements: scheduling.NewLabelRequirements(labels),
			Price:        offering.PricePerHour,
			Available:    true,
		})
	}
	it.Requirements.Add(
		scheduling.NewRequirement(corev1.LabelTopologyZone, corev1.NodeSelectorOpIn, zones...),
		scheduling.NewRequirement(v1.CapacityTypeLabelKey, corev1.NodeSelectorOpIn, capacityTypes...),
	)
	// It is worked out on first use, which a running controller has behind it.
	it.Allocatable()
	return it
}

// The price of a claim's cheapest offering. Karpenter's AWS provider launches a metal or accelerated
// type only if the claim has no other, or has minValues.
func cheapestLaunch(options []*cloudprovider.InstanceType, wanted scheduling.Requirements) float64 {
	if ordinary := slices.DeleteFunc(slices.Clone(options), isExotic); len(ordinary) > 0 && !wanted.HasMinValues() {
		options = ordinary
	}
	price := math.Inf(1)
	for _, it := range options {
		for _, offering := range it.Offerings.Compatible(wanted) {
			price = min(price, offering.Price)
		}
	}
	return price
}

func isExotic(it *cloudprovider.InstanceType) bool {
	has := func(name corev1.ResourceName) bool { return !resources.IsZero(it.Capacity[name]) }
	return strings.Contains(it.Requirements.Get(sizeLabel).Any(), "metal") || slices.ContainsFunc(accelerators, has)
}
