//! Dates, times and timestamps as counts of nanoseconds.

use std::str::FromStr;

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::DataType;
use arrow::temporal_conversions::{NANOSECONDS, timestamp_s_to_datetime};
use chrono::TimeZone;

/// A column without a zone counts as UTC.
fn zone_of(data_type: &DataType) -> Option<Tz> {
    let zone = if let DataType::Timestamp(_, Some(zone)) = data_type { zone } else { "+00:00" };
    Tz::from_str(zone).ok()
}

/// Text without an offset is in the column's zone.
pub fn parse_nanoseconds(text: &str, data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Time32(_) | DataType::Time64(_) => {
            string_to_time_nanoseconds(text.trim()).ok().map(i128::from)
        }
        DataType::Duration(_) => None,
        _ => {
            let instant = string_to_datetime(&zone_of(data_type)?, text.trim()).ok()?;
            Some(
                i128::from(instant.timestamp()) * i128::from(NANOSECONDS)
                    + i128::from(instant.timestamp_subsec_nanos()),
            )
        }
    }
}

/// The instant at which the clocks of a column's zone show `local`, if there is just one.
pub fn in_zone_of(local: i128, data_type: &DataType) -> Option<i128> {
    if !matches!(data_type, DataType::Timestamp(_, Some(_))) {
        return Some(local);
    }
    let seconds = i64::try_from(local.div_euclid(NANOSECONDS.into())).ok()?;
    let instant =
        zone_of(data_type)?.from_local_datetime(&timestamp_s_to_datetime(seconds)?).single()?;
    Some(local + i128::from(instant.timestamp() - seconds) * i128::from(NANOSECONDS))
}
