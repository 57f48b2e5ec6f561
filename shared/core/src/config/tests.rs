use super::*;

fn with(name: &str, value: &str) -> Result<Config, InvalidSetting> {
    Config::read(|asked| (asked == name).then(|| value.to_owned()))
}

#[test]
fn each_setting_changes_itself_alone_and_is_read_back() {
    let defaults = Config::default().variables();
    for (name, default) in defaults.iter().filter(|(name, _)| *name != "SCHEDULER_CONFIG") {
        let other = match default.as_str() {
            "on" => "off",
            "off" => "on",
            "Respect" => "Ignore",
            "Strict" => "BestEffort",
            "EC2NodeClass" => "JoinerNodeClass",
            "0.075" | "1" => "0.25",
            _ => "7",
        };
        let config = with(name, &format!(" {}\r\n", other.to_uppercase())).unwrap();
        let mut expected = defaults.clone();
        expected.insert(name.clone(), other.into());
        assert_eq!(config.variables(), expected);
        assert_eq!(Config::read(|name| expected.get(name).cloned()).unwrap(), config);
        assert_eq!(with(name, " ").unwrap(), Config::default());
    }
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (name, value) in [
        ("PREFERENCE_POLICY", "on"),
        ("NODE_OVERLAY", "true"),
        ("BATCH_IDLE_SECONDS", "1s"),
        ("BATCH_IDLE_SECONDS", "-1"),
        ("BATCH_MAX_SECONDS", "1e300"),
        ("BATCH_MAX_SECONDS", "NaN"),
        ("VM_MEMORY_OVERHEAD_PERCENT", "7.5"),
        ("RESERVED_ENIS", "-1"),
        ("LAUNCH_TIMEOUT_SECONDS", "0"),
        ("LEADER_ELECTION_NAME", "a,metadata.name=b"),
    ] {
        let message = with(name, value).unwrap_err().to_string();
        assert!(message.starts_with(name) && message.contains(value), "{message}");
    }
}

#[test]
fn prices_are_read_only_where_the_pricing_api_can_be_reached() {
    assert!(Config::default().reads_price_list("eu-west-1"));
    assert!(!Config::default().reads_price_list("us-gov-west-1"));
    assert!(!with("ISOLATED_VPC", "on").unwrap().reads_price_list("eu-west-1"));
}

#[test]
fn the_schedulers_configuration_is_yaml_or_json_and_its_faults_are_named() {
    let config = |constraint: &str| {
        with("SCHEDULER_CONFIG", &format!("podTopologySpread:\r\n  defaultConstraints: [{{{constraint}}}]"))
    };
    let read = config("maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule").unwrap();
    assert_eq!(read.scheduler.default_spreads()[0].max_skew, 2);
    assert_eq!(with("SCHEDULER_CONFIG", &read.variables()["SCHEDULER_CONFIG"]).unwrap(), read);
    for (constraint, cause) in [
        ("topologyKey: zone, whenUnsatisfiable: DoNotSchedule", "needs a maxSkew"),
        ("maxSkew: 1, topologyKey: zone", "needs whenUnsatisfiable"),
        ("maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, labelSelector: {}", "cannot have"),
        ("maxskew: 1", "maxskew is unknown"),
    ] {
        let message = config(constraint).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(with("SCHEDULER_CONFIG", "podTopologySpreads: {}").unwrap_err().to_string().contains("is unknown"));
}
