//! Reading files.

mod budget;
mod crafted;
mod damage;
mod options;
mod types;
