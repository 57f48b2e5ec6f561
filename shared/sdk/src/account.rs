//! The account's commitments, its vCPU quotas, and what counts against those.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{ReservedInstances as Ec2ReservedInstances, Scope, Tenancy};
use jiff::Timestamp;
use joiner_cloud::{CloudError, Result};
use joiner_controllers::housekeeping::account::Census;
use joiner_core::catalog::is_vcpu_quota;
use joiner_core::commitments::{Inventory, PlanType, ReservedInstances, SavingsPlan};
use serde_json::{Value, json};

use crate::client::{Aws, filter};
use crate::error::failed;
use crate::http::Post;
use crate::instances::{PAGE, instance};

const LINUX: &str = "Linux/UNIX";

/// A call of one of the two JSON APIs.
struct Listing<'a> {
    operation: &'static str,
    url: String,
    headers: &'a [(&'static str, &'a str)],
    signed_for: (&'static str, &'a str),
    /// The names of the fields for the next page's token and for the items.
    fields: [&'static str; 2],
}

impl Aws {
    pub(crate) async fn commitments(&self) -> Result<Inventory> {
        let (savings_plans, reserved_instances) = futures::try_join!(self.savings_plans(), self.reserved_instances())?;
        Ok(Inventory { savings_plans, reserved_instances })
    }

    async fn savings_plans(&self) -> Result<Vec<SavingsPlan>> {
        let (request, mut plans) = (json!({"states": ["active"], "maxResults": 1000}), Vec::new());
        for plan in self.of_savings_plans("DescribeSavingsPlans", request, "savingsPlans").await? {
            let text = |field: &str| plan[field].as_str().unwrap_or_default();
            let (plan_type, family) = match text("savingsPlanType") {
                "Compute" => (PlanType::Compute, None),
                "EC2Instance" if text("region") == self.region => {
                    (PlanType::Ec2Instance, Some(text("ec2InstanceFamily").into()))
                }
                _ => continue,
            };
            let unreadable = |_| CloudError::new("DescribeSavingsPlans", "a plan's commitment is not a number");
            plans.push(SavingsPlan {
                id: text("savingsPlanId").into(),
                plan_type,
                commitment: text("commitment").parse().map_err(unreadable)?,
                family,
                discount: None,
                rates: self.rates(text("savingsPlanId")).await?,
                end: text("end").parse().ok(),
            });
        }
        Ok(plans)
    }

    async fn rates(&self, plan: &str) -> Result<BTreeMap<String, f64>> {
        let filters =
            [("region", &*self.region), ("productType", "EC2"), ("productDescription", LINUX), ("tenancy", "shared")];
        let filters = filters.map(|(name, value)| json!({"name": name, "values": [value]}));
        let request = json!({"savingsPlanId": plan, "filters": filters, "maxResults": 1000});
        let rate = |rate: &Value| {
            // Each type has a second rate, for the unused slots of capacity reservations.
            let (_, instance_type) = rate["usageType"].as_str()?.split_once("BoxUsage:")?;
            let named = rate["properties"].as_array()?.iter().find(|it| it["name"] == "instanceType");
            let instance_type = named.and_then(|it| it["value"].as_str()).unwrap_or(instance_type);
            Some((instance_type.to_owned(), rate["rate"].as_str()?.parse().ok()?))
        };
        Ok(self
            .of_savings_plans("DescribeSavingsPlanRates", request, "searchResults")
            .await?
            .iter()
            .filter_map(rate)
            .collect())
    }

    /// The API is global in the commercial partition, and regional in the others.
    async fn of_savings_plans(
        &self,
        operation: &'static str,
        request: Value,
        items: &'static str,
    ) -> Result<Vec<Value>> {
        let is_regional = ["cn-", "us-gov-"].iter().any(|prefix| self.region.starts_with(prefix));
        let (usual, region) = match is_regional {
            true => (self.regional_endpoint("savingsplans"), &*self.region),
            false => ("https://savingsplans.amazonaws.com".into(), "us-east-1"),
        };
        let url = format!("{}/{operation}", self.endpoint_url.unwrap_or(&usual).trim_end_matches('/'));
        let (headers, signed_for) = (&[("content-type", "application/json")], ("savingsplans", region));
        self.all_pages(Listing { operation, url, headers, signed_for, fields: ["nextToken", items] }, request).await
    }

    async fn reserved_instances(&self) -> Result<Vec<ReservedInstances>> {
        let answer = self.ec2.describe_reserved_instances().filters(filter("state", ["active"])).send().await;
        let read = |it: &Ec2ReservedInstances| {
            let is_plain = it.product_description()?.as_str().starts_with(LINUX)
                && it.instance_tenancy() == Some(&Tenancy::Default);
            Some(ReservedInstances {
                id: it.reserved_instances_id().filter(|_| is_plain)?.into(),
                instance_type: it.instance_type()?.as_str().into(),
                count: it.instance_count()?.try_into().ok()?,
                zone: it.availability_zone.clone().filter(|_| it.scope() != Some(&Scope::Regional)),
                end: it.end().and_then(|time| Timestamp::from_second(time.secs()).ok()),
            })
        };
        Ok(answer.map_err(failed("DescribeReservedInstances"))?.reserved_instances().iter().filter_map(read).collect())
    }

    pub(crate) async fn vcpu_quotas(&self) -> Result<BTreeMap<String, u32>> {
        let listing = Listing {
            operation: "ListServiceQuotas",
            url: self.endpoint_url.map_or_else(|| self.regional_endpoint("servicequotas"), Into::into),
            headers: &[
                ("content-type", "application/x-amz-json-1.1"),
                ("x-amz-target", "ServiceQuotasV20190624.ListServiceQuotas"),
            ],
            signed_for: ("servicequotas", &self.region),
            fields: ["NextToken", "Quotas"],
        };
        let read = |it: &Value| {
            Some((it["QuotaName"].as_str().filter(|it| is_vcpu_quota(it))?.into(), it["Value"].as_f64()? as u32))
        };
        Ok(self
            .all_pages(listing, json!({"ServiceCode": "ec2", "MaxResults": 100}))
            .await?
            .iter()
            .filter_map(read)
            .collect())
    }

    /// Page by page, since the account may have far more instances than the cluster.
    pub(crate) async fn census(&self) -> Result<Census> {
        let request = self.ec2.describe_instances().filters(filter("instance-state-name", ["pending", "running"]));
        let (mut pages, mut census) = (request.max_results(PAGE).into_paginator().items().send(), Census::default());
        while let Some(reservation) = pages.try_next().await.map_err(failed("DescribeInstances"))? {
            reservation.instances().iter().filter_map(instance).for_each(|it| census.add(&it, &self.cluster_name));
        }
        Ok(census)
    }

    async fn all_pages(&self, listing: Listing<'_>, mut request: Value) -> Result<Vec<Value>> {
        let (Listing { operation, url, headers, signed_for, fields: [token, items] }, mut all) = (listing, Vec::new());
        loop {
            let post =
                Post { operation, url: &url, headers, body: request.to_string().into(), signed_for: Some(signed_for) };
            let page = serde_json::from_str::<Value>(&self.post(post).await?);
            let mut page = page.map_err(|error| CloudError::new(operation, error.to_string()))?;
            all.append(page[items].as_array_mut().unwrap_or(&mut Vec::new()));
            match page[token].as_str().filter(|it| !it.is_empty()) {
                Some(next) => request[token] = next.into(),
                None => return Ok(all),
            }
        }
    }
}
