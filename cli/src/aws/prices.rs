//! On-demand and spot prices of Linux instances.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_core::catalog::{PriceList, ZonalPrices};
use serde::Deserialize;
use serde_json::json;

use super::{Aws, field};

impl Aws {
    pub(crate) async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>> {
        let list = PriceList::of(&self.region).context("this partition has no Pricing API")?;
        let mut prices = BTreeMap::new();
        for filters in PriceList::filters(&self.region).into_iter().rev() {
            let filters = filters.map(|(name, value)| json!({"Type": "TERM_MATCH", "Field": name, "Value": value}));
            let mut request = json!({"ServiceCode": "AmazonEC2", "Filters": filters, "MaxResults": 100});
            loop {
                let page =
                    self.json("pricing", list.served_from, "AWSPriceListService.GetProducts", request.clone()).await?;
                let products = page["PriceList"].as_array().into_iter().flatten();
                prices.extend(products.filter_map(|product| list.price_in(product.as_str()?)));
                let Some(token) = page["NextToken"].as_str().filter(|it| !it.is_empty()) else { break };
                request["NextToken"] = token.into();
            }
        }
        Ok(prices)
    }

    pub(crate) async fn spot_prices(&self, now: Timestamp) -> Result<ZonalPrices> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Price {
            instance_type: String,
            availability_zone: String,
            spot_price: f64,
            timestamp: Timestamp,
        }
        let fields = [field("StartTime", format!("{now:.0}")), field("ProductDescription.1", "Linux/UNIX")];
        let mut history: Vec<Price> = self.ec2_pages("DescribeSpotPriceHistory", &fields).await?;
        history.sort_by_key(|price| price.timestamp);
        let mut prices = ZonalPrices::new();
        for price in history {
            prices.entry(price.instance_type).or_default().insert(price.availability_zone, price.spot_price);
        }
        Ok(prices)
    }
}
