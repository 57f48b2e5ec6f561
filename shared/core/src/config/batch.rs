//! How long the provisioner waits for more pods.

use jiff::SignedDuration;

const DEFAULT_IDLE: SignedDuration = SignedDuration::from_secs(1);

/// Karpenter's two batch durations, from which every wait here follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchWindow {
    pub idle: SignedDuration,
    pub longest: SignedDuration,
}

impl Default for BatchWindow {
    fn default() -> Self {
        Self { idle: DEFAULT_IDLE, longest: SignedDuration::from_secs(10) }
    }
}

impl BatchWindow {
    /// The wait for pods whose owner has no replica count. Kubernetes stamps objects in whole seconds, so a pod may be
    /// younger than it seems.
    pub fn quiet(self) -> SignedDuration {
        self.idle + SignedDuration::from_millis(500)
    }

    /// The wait for the next objects of a large manifest.
    pub fn lull(self) -> SignedDuration {
        self.idle + SignedDuration::from_secs(2)
    }

    /// A gap this long ends a burst of pods, whatever their owners promise.
    pub fn stall(self) -> SignedDuration {
        self.idle + SignedDuration::from_secs(4)
    }

    /// Between a burst's later plans, while whole Deployments are still to come. kube-controller-manager makes 20
    /// pods a second, and ten seconds of them are too few kinds to mix well.
    pub fn between_plans(self) -> SignedDuration {
        self.longest * 6
    }

    /// A user who sets a longer idle time expects pods that nothing announces, so even a lone pod waits.
    pub fn always_waits(self) -> bool {
        self.idle > DEFAULT_IDLE
    }
}
