use super::*;

fn unknown(objects: &[Value]) -> Vec<String> {
    let mut notes = apply_text(&json!(objects).to_string(), None).unwrap().notes;
    notes.retain(|note| note.contains("unknown"));
    notes
}

fn dumped_pod(index: usize) -> Value {
    let containers = json!([{"name": "a", "newer": 1}, {"name": "b", "newer": 1}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("p{index}"), "uid": index.to_string()},
           "spec": {"containers": containers}, "status": {"newer": 1}})
}

#[test]
fn a_misspelt_or_misplaced_field_is_named_with_its_file_and_object() {
    for (parent, key, field) in [
        ("/spec/template/spec", "nodeSelecter", "spec.template.spec.nodeSelecter"),
        ("/spec/template/spec/containers/0", "resource", "spec.template.spec.containers[0].resource"),
        ("/spec/template", "tolerations", "spec.template.tolerations"),
        ("", "replicas", "replicas"),
    ] {
        let mut web = workload("Deployment", "web", json!({}));
        let mended = web.clone();
        web.pointer_mut(parent).unwrap()[key] = json!({"a": "b"});
        let note = format!("in.yaml: Deployment default/web: {field}: this field is unknown and is ignored");
        assert_eq!(unknown(std::slice::from_ref(&web)), [note]);
        assert!(unknown(&[web, mended]).is_empty());
    }
}

#[test]
fn a_dump_from_a_newer_cluster_plans_with_one_note_for_each_field() {
    let pods: Vec<_> = (0..50).map(dumped_pod).collect();
    assert_eq!(pending(&apply(&pods)).len(), 50);
    let note = "in.yaml: Pod default/p0: spec.containers[0].newer: this field is unknown and is ignored";
    assert_eq!(unknown(&pods), [format!("{note}, here and in 99 more place(s)")]);
}

#[test]
fn many_newer_fields_neither_flood_the_notes_nor_hide_a_slip() {
    let mut pod = dumped_pod(0);
    (0..30).for_each(|index| pod["spec"][format!("newer{index}")] = json!(1));
    let notes = unknown(&[pod, workload("Deployment", "web", json!({"replica": 3}))]);
    assert!(notes[0].contains("default/web: spec.replica: "), "{notes:?}");
    assert_eq!(notes[10..], ["22 more unknown field(s) are ignored"]);
}

/// For each part that the schema describes, a value with a stray field there, and that field's path.
fn strays(schema: &Value) -> Vec<(Value, String)> {
    if let Some(items) = schema.get("items") {
        return strays(items).into_iter().map(|(value, path)| (json!([value]), format!("[0]{path}"))).collect();
    }
    let Some(properties) = schema["properties"].as_object() else { return Vec::new() };
    // A requirement is the one part that cannot be read without its fields.
    let least = if properties.contains_key("operator") { json!({"key": "k", "operator": "Exists"}) } else { json!({}) };
    let with = |key: &str, (inner, path): (Value, String)| {
        let mut value = least.clone();
        value[key] = inner;
        (value, format!(".{key}{path}"))
    };
    // The kubelet takes more settings than the schema names.
    let closed = properties.iter().filter(|(key, _)| *key != "kubelet");
    let within = closed.flat_map(|(key, part)| strays(part).into_iter().map(|stray| with(key, stray)));
    within.chain([with("stray", (json!(1), String::new()))]).collect()
}

#[test]
fn a_stray_field_is_found_in_every_part_of_karpenters_specs() {
    for plural in ["nodepools", "nodeclaims", "ec2nodeclasses"] {
        let file = format!("{}/../../deploy/crds/{plural}.yaml", env!("CARGO_MANIFEST_DIR"));
        let definition: Value = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        let definition = &definition["spec"];
        let (group, kind) = (definition["group"].as_str().unwrap(), definition["names"]["kind"].as_str().unwrap());
        let strays = strays(&definition["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
        assert!(strays.len() > 3, "{kind}");
        for (spec, path) in strays {
            let object =
                json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "a"}, "spec": spec});
            assert_eq!(
                unknown(&[object]),
                [format!("in.yaml: {kind} a: spec{path}: this field is unknown and is ignored")]
            );
        }
    }
}
