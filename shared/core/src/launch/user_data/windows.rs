//! Windows: one PowerShell block, with the user's script and then a call of `Start-EKSBootstrap.ps1`.

use super::flags::{self, plain};
use super::{Bootstrap, UserDataError};

const SCRIPT: &str = r"$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1";
const OPEN: &str = "<powershell>";
const CLOSE: &str = "</powershell>";

pub(crate) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, UserDataError> {
    if bootstrap.cluster.ipv6 {
        return Err(UserDataError::WindowsOnIpv6);
    }
    // The empty line ends a last line that ends in a backtick.
    Ok(format!("{OPEN}\n{}\n\n{}\n{CLOSE}\n", own_script(own)?, command(bootstrap)?))
}

/// The launch agent finds the block by its tags alone, so one inside the script would cut the bootstrap off.
fn own_script(own: &str) -> Result<&str, UserDataError> {
    let own = own.trim();
    let script = own.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)).unwrap_or(own).trim();
    let lower = script.to_ascii_lowercase();
    match [CLOSE, OPEN].into_iter().find(|tag| lower.contains(tag)) {
        Some(tag) => Err(UserDataError::PowerShell(tag)),
        None => Ok(script),
    }
}

fn command(bootstrap: &Bootstrap) -> Result<String, UserDataError> {
    let kubelet = bootstrap.kubelet()?;
    let [name, endpoint, authority] = flags::cluster(bootstrap)?;
    let (dns, extra) = (bootstrap.first_dns(&kubelet), flags::kubelet(bootstrap, &kubelet)?);
    let parameters = [
        ("EKSClusterName", Some(name)),
        ("APIServerEndpoint", Some(endpoint)),
        ("Base64ClusterCA", Some(authority)),
        ("ServiceCIDR", Some(plain("the service CIDR", bootstrap.service_cidr()?)?)),
        ("DNSClusterIP", dns.as_deref()),
        ("KubeletExtraArgs", Some(&extra)),
    ];
    // PowerShell expands nothing between single quotes, and no value has one.
    let arguments = parameters.into_iter().filter_map(|(name, value)| Some(format!(" -{name} '{}'", value?)));
    Ok(format!("& \"{SCRIPT}\"{}", arguments.collect::<String>()))
}
