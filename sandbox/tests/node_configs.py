import base64

import yaml


def node_config(cluster, kubelet=None, **changes):
    """A NodeConfig that joins the cluster, but for the changes to `spec.cluster`."""
    joining = {
        "name": cluster.name,
        "apiServerEndpoint": cluster.endpoint,
        "certificateAuthority": base64.b64encode(cluster.authority.encode()).decode(),
        "cidr": cluster.service_cidr,
    }
    spec = {"cluster": joining | changes, "kubelet": kubelet or {}}
    return yaml.dump({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})


def multipart(*documents, content_type="application/node.eks.aws"):
    parts = "".join(f"--//\nContent-Type: {content_type}\n\n{each}\n" for each in documents)
    return f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n{parts}--//--\n'
