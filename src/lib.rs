//! kubecharm
