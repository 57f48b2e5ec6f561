use std::collections::BTreeMap;

use super::*;

#[test]
fn token_carries_the_signature_that_botocore_computes() {
    let credentials = Credentials::new("AKIDEXAMPLE", "secret", Some("a+b/c=".into()), None, "test");
    let token = sign_token(credentials, "eu-west-1", "prod", "2026-03-04T10:00:00Z".parse().unwrap()).unwrap();

    let url = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap();
    let url = Url::parse(str::from_utf8(&url).unwrap()).unwrap();
    let query: BTreeMap<_, _> = url.query_pairs().collect();
    assert_eq!(url.host_str(), Some("sts.eu-west-1.amazonaws.com"));
    assert_eq!(query["X-Amz-SignedHeaders"], "host;x-k8s-aws-id");
    assert_eq!(query["X-Amz-Security-Token"], "a+b/c=");
    assert_eq!(query["X-Amz-Signature"], "01755f55ed7117c138e05d5968ab2617fc7130f90eb39ad16fc6040ae07de226");
}
