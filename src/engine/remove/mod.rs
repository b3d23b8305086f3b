pub mod aggregation;
pub mod removal;
