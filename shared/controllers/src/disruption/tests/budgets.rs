use super::*;

fn empty_nodes(count: usize, budgets: &str) -> Scene {
    Scene::new(&format!("spec: {{disruption: {{budgets: [{budgets}]}}}}")).nodes(count, "c6a.large")
}

#[test]
fn a_percentage_rounds_up_and_the_default_is_a_tenth() {
    assert_eq!(empty_nodes(10, "{nodes: 5%}").begins().len(), 1);
    assert_eq!(Scene::new("").nodes(11, "c6a.large").begins().len(), 2);
}

#[test]
fn the_smallest_budget_for_the_reason_applies() {
    let budgets = "{nodes: '3'}, {nodes: '0', reasons: [Drifted]}, {nodes: '2', reasons: [Empty, Underutilized]}";
    assert_eq!(empty_nodes(5, budgets).begins().len(), 2);
    assert_eq!(empty_nodes(5, "{nodes: '0', reasons: [Drifted]}").begins().len(), 5);
}

#[test]
fn nodes_that_are_not_ready_or_leaving_use_the_budget_up() {
    let mut scene = empty_nodes(8, "{nodes: '3'}").failing("n0", "Ready").failing("n1", "Ready");
    assert_eq!(scene.begins(), ["Empty n0", "Empty n1", "Empty n2"], "only one that is ready");
    for name in ["n2", "n3"] {
        scene.claim(name).metadata.deletion_timestamp = scene.snapshot.claims[0].metadata.creation_timestamp.clone();
    }
    assert_eq!(scene.cause("n7"), Cause::Budget);
}

#[test]
fn moves_under_way_use_the_budget_up() {
    let scene = empty_nodes(5, "{nodes: '2'}").reconciled();
    assert_eq!((scene.tainted().len(), scene.begins().len()), (2, 0));
}

#[test]
fn nodes_that_are_starting_are_not_in_the_total() {
    let mut scene = empty_nodes(2, "{nodes: 50%}");
    (0..4).for_each(|at| scene.order(&format!("new{at}"), "c6a.large"));
    assert_eq!(scene.begins().len(), 1);
}

#[test]
fn a_schedule_is_active_from_its_firing_until_its_duration_ends() {
    let is_blocked = |schedule: &str, duration: &str, time: &str| {
        let mut scene = empty_nodes(1, &format!("{{nodes: '0', schedule: '{schedule}', duration: {duration}}}"));
        scene.now = time.parse().unwrap();
        scene.begins().is_empty()
    };
    let monday = |time| is_blocked("0 9 * * mon-fri", "8h", &format!("2027-01-18T{time}Z"));
    assert_eq!(["08:59:59", "09:00:00", "16:59:59", "17:00:00"].map(monday), [false, true, true, false]);
    assert!(!is_blocked("0 9 * * 1-5", "8h", "2027-01-17T10:00:00Z"), "a Sunday");
    assert!(is_blocked("@daily", "25h", "2027-01-18T00:30:00Z") && is_blocked("@daily", "25h", "2027-01-18T23:59:00Z"));
    assert!(is_blocked("0 0 20 * mon", "1h", "2027-01-18T00:30:00Z"), "either day field is enough");
    assert!(is_blocked("5/20 * * * *", "1m", "2027-01-18T00:45:30Z"));
}

#[test]
fn a_budget_that_cannot_be_read_allows_nothing_and_says_why() {
    for budget in
        ["{nodes: '1', schedule: 'at nine', duration: 1h}", "{nodes: '1', schedule: '0 0 30 2 *', duration: 1h}"]
    {
        let assessment = empty_nodes(2, &format!("{{nodes: '2'}}, {budget}")).assess();
        assert!(assessment.steps.is_empty());
        assert!(assessment.reminders.iter().any(|it| it.message.contains("budgets[1]")), "{:?}", assessment.reminders);
    }
}

#[test]
fn expiry_keeps_to_the_pools_pace_and_to_a_closed_window_only_by_choice() {
    let budgets = "[{nodes: '0'}, {nodes: '2', reasons: [Empty]}, {nodes: '50%'}]";
    let pool = format!("spec: {{disruption: {{budgets: {budgets}}}, template: {{spec: {{expireAfter: 1h}}}}}}");
    let scene = Scene::new(&pool).nodes(6, "c6a.large").patch_node("n0", PROTECTED).after(2000);
    assert!(scene.begins().is_empty());
    let scene = scene.after(3600);
    assert_eq!(scene.begins(), ["Expired n1", "Expired n2"]);
    assert_eq!([scene.cause("n0"), scene.cause("n3")], [Cause::Protected, Cause::Budget]);
    let scene = scene.edit_pool("metadata: {annotations: {joiner/expiry-respects-budgets: 'true'}}");
    assert_eq!((scene.begins().len(), scene.cause("n1")), (0, Cause::Budget));
}

#[test]
fn no_node_expires_whose_pool_is_in_doubt_or_would_not_replace_it() {
    let expired = || Scene::new("spec: {template: {spec: {expireAfter: 1m}}}").node("a", "c6a.large");
    assert_eq!(expired().edit_pool("spec: {replicas: 1}").cause("a"), Cause::Policy);
    let mut scene = expired();
    scene.snapshot.pools.clear();
    assert_eq!(scene.cause("a"), Cause::NodePool);
}

#[test]
fn the_planner_and_disruption_get_the_same_policies() {
    let with = |key, value: &str| {
        crate::disruption::Settings::of(
            &joiner_core::config::Config::read(|name| (name == key).then(|| value.into())).unwrap(),
        )
    };
    let settings = with("PREFERENCE_POLICY", "Ignore");
    assert!(settings.plan.ignore_preferences && !settings.plan.relax_min_values);
    assert!(with("MIN_VALUES_POLICY", "BestEffort").plan.relax_min_values);
    assert!(with("NODE_REPAIR", "on").gates.node_repair);
}
