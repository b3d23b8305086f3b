pub mod planner;
pub mod sources;
