//! Joiner's Lambda functions.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Function {
    Watcher,
    Provisioner,
    Lifecycle,
    Housekeeping,
    Termination,
    Interruption,
    Disruption,
}

impl Function {
    pub const ALL: [Self; 7] = [
        Self::Watcher,
        Self::Provisioner,
        Self::Lifecycle,
        Self::Interruption,
        Self::Termination,
        Self::Disruption,
        Self::Housekeeping,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }
}
