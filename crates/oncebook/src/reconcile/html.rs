//! What the pages share.

pub(super) mod filters {
    /// `1234567.50` as `1,234,567.50`.
    #[askama::filter_fn]
    pub fn grouped(
        number: impl std::fmt::Display,
        _: &dyn askama::Values,
    ) -> askama::Result<String> {
        let mut text = number.to_string();
        let (start, point) =
            (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
        (start + 1..point).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
        Ok(text)
    }

    /// `similar_counterparty` as `Similar counterparty`.
    #[askama::filter_fn]
    pub fn words(name: impl std::fmt::Display, _: &dyn askama::Values) -> askama::Result<String> {
        let name = name.to_string().replace('_', " ");
        let mut letters = name.chars();
        Ok(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect())
    }
}
