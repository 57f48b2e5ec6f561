use std::collections::BTreeMap;

use super::*;

fn signed_url(region: &str) -> Url {
    let credentials = Credentials::new("AKIDEXAMPLE", "secret", Some("a+b/c=".into()), None, "test");
    let signing = sign_token(credentials, region, "prod", "2026-03-04T10:00:00Z".parse().unwrap());
    let token = futures::executor::block_on(signing).unwrap();
    let url = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap();
    Url::parse(str::from_utf8(&url).unwrap()).unwrap()
}

#[test]
fn token_names_the_sts_of_the_regions_partition() {
    for (region, domain) in [
        ("cn-north-1", "amazonaws.com.cn"),
        ("us-gov-west-1", "amazonaws.com"),
        ("us-iso-east-1", "c2s.ic.gov"),
        ("eusc-de-east-1", "amazonaws.eu"),
    ] {
        assert_eq!(signed_url(region).host_str().unwrap(), format!("sts.{region}.{domain}"));
    }
}

#[test]
fn token_carries_the_signature_that_botocore_computes() {
    let url = signed_url("eu-west-1");
    let query: BTreeMap<_, _> = url.query_pairs().collect();
    assert_eq!(url.host_str(), Some("sts.eu-west-1.amazonaws.com"));
    assert_eq!(query["X-Amz-SignedHeaders"], "host;x-k8s-aws-id");
    assert_eq!(query["X-Amz-Security-Token"], "a+b/c=");
    assert_eq!(query["X-Amz-Signature"], "01755f55ed7117c138e05d5968ab2617fc7130f90eb39ad16fc6040ae07de226");
}
