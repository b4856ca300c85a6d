//! A resource's ownership tags as a thing of their own, so that to release the resource is to delete them.

use std::sync::Arc;

use super::{Found, Schema};
use crate::value::{Map, field};

const KIND: &str = "ownership";

impl Found {
    /// What a plan deletes in order to release this resource, and leave it in place.
    pub fn ownership_tags(&self) -> Self {
        let values = Map::from([
            ("id".to_owned(), format!("tags of {}", self.id()).into()),
            ("kind".to_owned(), self.schema.kind.into()),
            ("resource".to_owned(), self.values.clone().into()),
        ]);
        let schema = Schema::new(KIND, self.schema.service, self.schema.phase, Vec::new());
        Self { schema: Arc::new(schema), values, ..self.clone() }
    }

    /// If these are [`Self::ownership_tags`], the kind and the values of the resource that they are on.
    pub fn tagged_resource(&self) -> Option<(&str, &Map)> {
        if self.schema.kind != KIND {
            return None;
        }
        field(&self.values, "kind").as_str().zip(field(&self.values, "resource").as_map())
    }
}
