// Built as part of nodeadm's package, whose defaults are private.
package kubelet

import (
	"fmt"

	"github.com/awslabs/amazon-eks-ami/nodeadm/internal/api"
)

// Defaults takes those of nodeadm's steps that need no network.
func Defaults(node *api.NodeConfig, version string) (any, map[string]string, error) {
	// For any other type, nodeadm would call EC2.
	if MaxPodsPerInstanceType[node.Status.Instance.Type] == 0 {
		return nil, nil, fmt.Errorf("nodeadm has no pod limit for %q", node.Status.Instance.Type)
	}
	config, flags := defaultKubeletSubConfig(), map[string]string{}
	config.withDefaultReservedResources(node)
	config.withCloudProvider(version, node, flags)
	config.withVersionToggles(version, flags)
	err := config.withFallbackClusterDns(&node.Spec.Cluster)
	return config, flags, err
}
