//! Where AWS serves a region's on-demand prices. Credentials are good only within their partition.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriceList {
    /// The region of the Pricing API's endpoint.
    pub served_from: &'static str,
    /// A product's price is taken in the first of these that it has.
    pub currencies: &'static [&'static str],
}

impl PriceList {
    /// `None` in a partition that has no Pricing API.
    pub fn of(region: &str) -> Option<Self> {
        let mut parts = region.split('-');
        let (served_from, currencies): (_, &[_]) = match (parts.next()?, parts.next()?) {
            ("us", "gov") => return None,
            ("us", "iso") => ("us-iso-east-1", &["USD"]),
            ("us", "isob") => ("us-isob-east-1", &["USD"]),
            ("us", "isof") => ("us-isof-south-1", &["USD"]),
            ("eu", "isoe") => ("eu-isoe-west-1", &["USD"]),
            ("eusc", _) => ("eusc-de-east-1", &["EUR", "USD"]),
            ("cn", _) => ("cn-northwest-1", &["CNY"]),
            ("ap", _) => ("ap-south-1", &["USD"]),
            ("eu", _) => ("eu-central-1", &["USD"]),
            _ => ("us-east-1", &["USD"]),
        };
        Some(Self { served_from, currencies })
    }
}
