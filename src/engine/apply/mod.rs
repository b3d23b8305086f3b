pub mod adapt;
pub mod adoption;
pub mod applier;
pub mod autoscaler;
pub mod dry_run;
pub mod recreate;
pub mod refusal;
