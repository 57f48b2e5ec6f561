use serde_json::json;

use super::product_price;

fn product(prices: serde_json::Value) -> String {
    let dimensions: serde_json::Map<_, _> = (prices.as_array().unwrap().iter().enumerate())
        .map(|(index, price)| (format!("SKU.TERM.{index}"), json!({"unit": "Hrs", "pricePerUnit": price})))
        .collect();
    json!({
        "product": {"attributes": {"instanceType": "m5.large"}},
        "terms": {
            "OnDemand": {"SKU.TERM": {"priceDimensions": dimensions}},
            "Reserved": {"SKU.OTHER": {"priceDimensions": {"SKU.OTHER.0": {"pricePerUnit": {"USD": "501"}}}}},
        },
    })
    .to_string()
}

#[test]
fn a_product_costs_its_first_on_demand_price_above_zero() {
    let product = product(json!([{"USD": "0.0000000000"}, {"USD": "0.0960000000"}]));
    assert_eq!(product_price(&product, "USD"), Some(("m5.large".into(), 0.096)));
}

#[test]
fn a_product_without_a_usable_price_is_skipped() {
    assert_eq!(product_price(&product(json!([{"USD": "0.00"}])), "USD"), None);
    assert_eq!(product_price(&product(json!([{"CNY": "0.678"}])), "USD"), None);
    assert_eq!(product_price("[1]", "USD"), None);
    assert_eq!(product_price("{", "USD"), None);
}
