//! What every cloud resource has in common: a schema, an owner, and four operations.

mod cloud;
pub mod compare;
mod fault;
mod field;
mod foreign;
mod ownership;
mod release;
mod risk;
mod schema;
mod task;
mod task_id;

pub use cloud::{Cloud, Found, Locator, Query, Status, Wanted, Write};
pub use fault::{Fault, FaultClass, Outcome};
pub(crate) use field::fields;
pub use field::{Compare, Field, FieldName, Fields, OnChange, Shape, Shaped};
pub use foreign::{Addition, FOREIGN, unchecked};
pub use ownership::{
    CLAIM_SEPARATOR, Mark, Owner, Ownership, RECORD_TAG, Record, Remains, SHARING_PREFIX, Tags, cluster_tag,
    is_ownership_tag, is_reserved_tag, sharing_tag,
};
pub use risk::{Danger, Risk};
pub use schema::{Catalog, Marking, Role, Schema};
pub use task::{Lifecycle, Phase, Task};
pub use task_id::TaskId;
