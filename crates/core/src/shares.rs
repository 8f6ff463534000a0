//! Divides an amount into parts that always add up to it.

/// Parts of `total` in proportion to `weights`. Each is rounded down, and the units left over go to
/// the largest remainders, the earlier part first. No number may be negative, and some weight must
/// be above zero.
///
/// ```
/// assert_eq!(oncebook_core::shares::divide(100, &[1, 1, 1]), [34, 33, 33]);
/// ```
pub fn divide(total: i64, weights: &[i64]) -> Vec<i64> {
    let sum: i128 = weights.iter().map(|weight| i128::from(*weight)).sum();
    let exact = |at: usize| i128::from(total) * i128::from(weights[at]);
    let mut parts: Vec<i64> = (0..weights.len()).map(|at| (exact(at) / sum) as i64).collect();
    let mut by_remainder: Vec<usize> = (0..weights.len()).collect();
    by_remainder.sort_by_key(|at| std::cmp::Reverse(exact(*at) % sum));
    let left_over = total - parts.iter().sum::<i64>();
    by_remainder.into_iter().take(left_over as usize).for_each(|at| parts[at] += 1);
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_parts_add_up_and_each_is_within_a_unit_of_its_share(
            total in prop_oneof![0..100_i64, 0..=i64::MAX],
            weights in prop::collection::vec(prop_oneof![1..5_i64, 1..=i64::MAX], 1..9),
        ) {
            let (parts, sum) = (divide(total, &weights), weights.iter().map(|weight| i128::from(*weight)).sum::<i128>());
            prop_assert_eq!(parts.iter().sum::<i64>(), total);
            for (part, weight) in parts.into_iter().zip(weights) {
                let exact = i128::from(total) * i128::from(weight);
                prop_assert!((exact / sum..=(exact + sum - 1) / sum).contains(&part.into()));
            }
        }
    }
}
