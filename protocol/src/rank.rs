//! Ranks: how much a sender's entries count.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The artifact names one user and the hub received it from another.
    Forged,
    Outsider,
    /// The entry is an outsider's, on their own record, and a launch on that record has accepted
    /// it.
    Accepted,
    /// The sender can no longer check in. What it stopped stays stopped.
    Retired,
    /// The sender may check in.
    Developer,
    /// The node works for the sender.
    Trusted,
}

impl Rank {
    const NAMES: [(Self, &str); 6] = [
        (Self::Forged, "forged"),
        (Self::Outsider, "outsider"),
        (Self::Accepted, "accepted"),
        (Self::Retired, "retired"),
        (Self::Developer, "developer"),
        (Self::Trusted, "trusted"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|it| it.1 == name).map_or(Self::Forged, |it| it.0)
    }

    /// What is left of a rank at receipt when the sender's rank is `now`. Rights that came later
    /// add nothing, and a sender who has lost the right to check in counts as retired.
    pub fn limited_to(self, now: Self) -> Self {
        self.min(now.max(Self::Retired))
    }
}
