//! Reading files.

mod budget;
pub mod calls;
mod choices;
mod crafted;
mod damage;
mod datasets;
mod folders;
mod footers;
mod hints;
mod host;
mod large_pages;
mod limits;
mod nested;
mod options;
mod reshaping;
mod types;
