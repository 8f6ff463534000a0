//! How long to wait before trying again.

use jiff::SignedDuration;

const LONGEST: SignedDuration = SignedDuration::from_mins(15);

/// The wait after so many failures in a row: `first`, doubling each time. `chance` moves it by up
/// to a fifth either way, so that those who failed together do not come back together.
pub fn backoff(first: SignedDuration, failures: u32, chance: u8) -> SignedDuration {
    let wait = (first * (1 << failures.saturating_sub(1).min(16))).min(LONGEST);
    wait * (512 + i32::from(chance)) / 640
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_bound() {
        let seconds =
            |failures, chance| backoff(SignedDuration::from_secs(5), failures, chance).as_secs();
        assert_eq!(
            [1, 2, 3, 9, u32::MAX].map(|failures| seconds(failures, 128)),
            [5, 10, 20, 900, 900]
        );
        assert_eq!([0, 255].map(|chance| seconds(5, chance)), [64, 95]);
    }
}
