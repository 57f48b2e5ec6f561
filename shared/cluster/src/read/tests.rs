use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::*;

fn read(page: Value) -> (Vec<String>, Vec<Unreadable>, Option<String>) {
    let (mut names, mut unreadable) = (Vec::new(), Vec::new());
    let mut visitor = |node: Node| names.extend(node.metadata.name);
    read_page(&page.to_string(), &mut visitor, &mut unreadable).unwrap();
    let next = next_page(&serde_json::from_str::<Page>(&page.to_string()).unwrap().metadata);
    (names, unreadable, next)
}

#[test]
fn an_unreadable_object_is_reported_and_its_neighbours_are_read() {
    let (names, unreadable, next) = read(json!({"metadata": {"continue": ""}, "items": [
        {"metadata": {"name": "a"}},
        {"metadata": {"name": "b", "uid": "u"}, "spec": {"taints": 7}},
        {"metadata": {"name": "c"}},
    ]}));
    assert_eq!(names, ["a", "c"]);
    assert_eq!(unreadable.len(), 1);
    assert_eq!(unreadable[0].reference.name.as_deref(), Some("b"));
    assert_eq!(unreadable[0].reference.kind.as_deref(), Some("Node"));
    assert_eq!(next, None);
}

#[test]
fn an_empty_page_with_a_token_is_not_the_last() {
    assert_eq!(read(json!({"metadata": {"continue": "t"}, "items": null})).2.as_deref(), Some("t"));
}

#[test]
fn an_answer_that_is_no_list_is_an_error_rather_than_an_empty_list() {
    assert!(read_page::<Node>("{}", &mut drop, &mut Vec::new()).is_err());
}
