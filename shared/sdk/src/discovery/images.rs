//! Machine images, and the SSM parameters that name them.

use aws_sdk_ec2::types as ec2;
use futures::future::try_join_all;
use joiner_core::api::EC2NodeClassSpec;
use joiner_core::nodeclass::{self, FoundImages, Image, Query};

use super::{PAGE, architecture, filters};
use crate::client::{Aws, filter};
use crate::error::failed;
use joiner_cloud::Result;

impl Aws {
    pub(crate) async fn images(&self, spec: &EC2NodeClassSpec, kubernetes_version: &str) -> Result<FoundImages> {
        let wanted = nodeclass::image_parameters(spec, kubernetes_version);
        let values = try_join_all(wanted.iter().map(|parameter| self.parameter(&parameter.name))).await?;
        let parameters: Vec<_> = wanted.into_iter().zip(values).filter_map(|(name, id)| Some((name, id?))).collect();
        let mut images = Vec::new();
        for query in nodeclass::image_queries(spec, parameters.iter().map(|(_, id)| id.as_str())) {
            images.extend(self.describe_images(&query).await?.into_iter().filter_map(image));
        }
        Ok(FoundImages { kubernetes: kubernetes_version.into(), parameters, images })
    }

    async fn parameter(&self, name: &str) -> Result<Option<String>> {
        match self.ssm.get_parameter().name(name).send().await.map_err(failed("GetParameter")) {
            Ok(answer) => Ok(answer.parameter.and_then(|parameter| parameter.value)),
            Err(error) if error.is("ParameterNotFound") || error.is("ParameterVersionNotFound") => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn describe_images(&self, query: &Query) -> Result<Vec<ec2::Image>> {
        let request = self
            .ec2
            .describe_images()
            .set_filters(Some(filters(query)))
            .filters(filter("state", ["available"]))
            .set_owners(Some(query.owners.clone()).filter(|owners| !owners.is_empty()))
            // A pinned image must go on serving once its owner deprecates it.
            .include_deprecated(true);
        request.into_paginator().page_size(PAGE).items().send().try_collect().await.map_err(failed("DescribeImages"))
    }
}

fn image(image: ec2::Image) -> Option<Image> {
    Some(Image {
        id: image.image_id?,
        name: image.name,
        architecture: architecture(image.architecture?.as_str())?.into(),
        created: image.creation_date.and_then(|date| date.parse().ok()),
        deprecated_from: image.deprecation_time.and_then(|date| date.parse().ok()),
    })
}
