// Prints, as JSON, what `nodeadm init` would give the kubelet. That command itself needs an instance's metadata.
//
//	kubelet-settings USER_DATA_FILE INSTANCE_JSON KUBELET_VERSION
//	kubelet-settings    (the pod limit of each instance type that nodeadm knows)
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/awslabs/amazon-eks-ami/nodeadm/internal/configprovider"
	"github.com/awslabs/amazon-eks-ami/nodeadm/internal/kubelet"
)

func main() {
	out := json.NewEncoder(os.Stdout)
	if len(os.Args) == 1 {
		must(out.Encode(kubelet.MaxPodsPerInstanceType))
		return
	}
	node, err := configprovider.NewFileConfigProvider(os.Args[1]).Provide()
	must(err)
	must(json.Unmarshal([]byte(os.Args[2]), &node.Status.Instance))
	defaults, flags, err := kubelet.Defaults(node, os.Args[3])
	must(err)
	must(out.Encode(map[string]any{"spec": node.Spec, "defaults": defaults, "flags": flags}))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
