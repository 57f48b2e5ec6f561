//! On-demand and spot prices of Linux instances.

use std::collections::BTreeMap;

use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_pricing::types::{Filter, FilterType};
use jiff::Timestamp;
use joiner_core::catalog::{PriceList, ZonalPrices};

use super::PAGE;
use crate::client::Aws;
use crate::error::{caused_by, failed};
use joiner_cloud::{CloudError, Result};

const GET_PRODUCTS: &str = "GetProducts";
const PRODUCTS_PAGE: i32 = 100;

impl Aws {
    pub(crate) async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>> {
        let [virtual_machines, metal] = PriceList::filters(&self.region).map(|filters| self.product_prices(filters));
        let (virtual_machines, mut prices) = futures::try_join!(virtual_machines, metal)?;
        prices.extend(virtual_machines);
        Ok(prices)
    }

    async fn product_prices(&self, filters: [(&str, &str); 7]) -> Result<BTreeMap<String, f64>> {
        let list =
            PriceList::of(&self.region).ok_or_else(|| CloudError::new(GET_PRODUCTS, "this partition lacks it"))?;
        let mut request = self.pricing.get_products().service_code("AmazonEC2");
        for (field, value) in filters {
            let filter = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build();
            request = request.filters(filter.map_err(|error| caused_by(GET_PRODUCTS, &error))?);
        }
        let mut products = request.into_paginator().page_size(PRODUCTS_PAGE).items().send();
        let mut prices = BTreeMap::new();
        while let Some(product) = products.try_next().await.map_err(failed(GET_PRODUCTS))? {
            prices.extend(list.price_in(&product));
        }
        Ok(prices)
    }

    pub(crate) async fn spot_prices(&self, now: Timestamp) -> Result<ZonalPrices> {
        let request = self.ec2.describe_spot_price_history().start_time(DateTime::from_secs(now.as_second()));
        let request = request.product_descriptions("Linux/UNIX").product_descriptions("Linux/UNIX (Amazon VPC)");
        let history = request.into_paginator().page_size(PAGE).items().send().try_collect().await;
        let mut history = history.map_err(failed("DescribeSpotPriceHistory"))?;
        // Oldest first, so that the newest price for each type and zone overwrites the others.
        history.sort_by_key(|entry| entry.timestamp);
        let mut prices = ZonalPrices::new();
        for entry in history {
            let price = entry.spot_price.and_then(|price| price.parse().ok());
            if let (Some(name), Some(zone), Some(price)) = (entry.instance_type, entry.availability_zone, price) {
                prices.entry(name.as_str().into()).or_default().insert(zone, price);
            }
        }
        Ok(prices)
    }
}
