//! Reading files.

mod budget;
mod choices;
mod crafted;
mod damage;
mod datasets;
mod host;
mod limits;
mod nested;
mod options;
mod reshaping;
mod types;
