//! Amazon Linux 2: the user's parts for cloud-init, then a call of `bootstrap.sh`.

use super::flags::{self, plain};
use super::mime::{self, Part};
use super::{Bootstrap, UserDataError};

const SCRIPT: &str = "/etc/eks/bootstrap.sh";

pub(crate) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, UserDataError> {
    let mut parts = mime::cloud_init_parts(own)?;
    parts.push(Part::new(mime::SHELL_SCRIPT, &format!("#!/bin/bash -xe\n{}\n", command(bootstrap)?)));
    Ok(mime::join(&parts))
}

fn command(bootstrap: &Bootstrap) -> Result<String, UserDataError> {
    let kubelet = bootstrap.kubelet()?;
    let [name, endpoint, authority] = flags::cluster(bootstrap)?;
    let (dns, extra) = (bootstrap.first_dns(&kubelet), flags::kubelet(bootstrap, &kubelet)?);
    // The script does not understand `--option=value`.
    let mut words = vec![SCRIPT, name, "--apiserver-endpoint", endpoint, "--b64-cluster-ca", authority];
    if bootstrap.cluster.ipv6 {
        let cidr = plain("the service CIDR", bootstrap.service_cidr()?)?;
        words.extend(["--ip-family", "ipv6", "--service-ipv6-cidr", cidr]);
    }
    if let Some(dns) = &dns {
        words.extend(["--dns-cluster-ip", dns]);
    }
    if bootstrap.uses_instance_store() {
        words.extend(["--local-disks", "raid0"]);
    }
    words.extend(["--use-max-pods", "false", "--kubelet-extra-args", &extra]);
    shlex::try_join(words).map_err(|_| UserDataError::NotPlain { place: "the kubelet's flags", text: extra.clone() })
}
