pub mod definitions;
pub mod health;
pub mod reads;
pub mod tracker;
pub mod warnings;
