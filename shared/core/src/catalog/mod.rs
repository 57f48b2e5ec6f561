//! What EC2 sells: instance types, their offerings and prices, and the filters that narrow them for a launch.

mod data_volume;
mod estimate;
mod extras;
mod facts;
mod failures;

pub(crate) mod filter;
mod instance_type;
mod observed;
mod offerings;
mod price_file;
mod price_list;
mod quota;

pub mod reservations;
mod resolve;
mod shifts;
mod shortages;
mod sizing;
mod stored;
mod trunking;
mod type_labels;
mod unmatched;

pub use self::unmatched::KnownValues;
pub use data_volume::{DataVolume, VolumeRange};
pub use extras::{Credits, Extras};
pub use facts::{AcceleratorFacts, GpuFacts, NetworkFacts, TypeFacts};
pub use failures::{Diagnosis, FailureKind, Failures, PoolFailure};
pub use instance_type::{CapacityType, InstanceType, Offering, Reservation, ReservationKind};
pub use observed::ObservedMemory;
pub use price_file::PriceFileError;
pub use price_list::PriceList;
pub use quota::{is_vcpu_quota, quota_name};
pub use resolve::{CatalogSettings, ami_for};
pub use shifts::ZonalShift;
pub use shortages::{Shortage, Shortages};
pub use sizing::without_user_data;
pub(crate) use sizing::{Expressions, image_gc_thresholds, reserves_cpus};
pub use stored::{Catalog, EmptyAnswer, Source, ZonalPrices, Zone};

#[cfg(test)]
mod tests;
