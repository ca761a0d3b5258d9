//! Reading files.

mod budget;
mod choices;
mod crafted;
mod damage;
mod datasets;
mod folders;
mod footers;
mod hints;
mod host;
mod limits;
mod nested;
mod options;
mod reshaping;
mod types;
