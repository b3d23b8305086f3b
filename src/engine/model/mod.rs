pub mod body;
pub mod digest;
pub mod fields;
pub mod id;
pub mod owner;
pub mod policy;
pub mod problem;
