//! A function that cannot work removes no node either, and must not pass for careful.

use std::fmt::Display;

use super::{Checker, Truth};

impl Checker {
    pub fn swept(&mut self, function: &'static str, error: Option<impl Display>, truth: Truth) {
        let has_excuse = truth.faults.disturbed_until().is_some() || *self.is_crd_deleted.latest();
        match error.filter(|_| !has_excuse) {
            None => _ = self.failed_sweeps.remove(function),
            Some(_) if self.failed_sweeps.insert(function) => {}
            Some(error) => self.breach(format_args!("{function} failed two sweeps in a row: {error:#}")),
        }
    }
}
