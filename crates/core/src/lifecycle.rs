//! A lifecycle is a table. The code, the diagrams in the docs and the tests all read the same rows.

use std::fmt::Display;

use crate::refusal::{Code, Refusal};

/// The states `S` of one kind of thing, and the named transitions between them.
#[derive(Debug)]
pub struct Lifecycle<S: 'static> {
    pub name: &'static str,
    pub initial: S,
    /// From a state, by a transition, to a state. A move that has no row is refused, and a state
    /// that no row leaves is terminal. Transitions are named in the past tense, as events are.
    pub moves: &'static [(S, &'static str, S)],
}

impl<S: Copy + Eq + Display> Lifecycle<S> {
    pub fn next(&self, from: S, transition: &str) -> Result<S, Refusal> {
        let found =
            self.moves.iter().find(|(start, name, _)| *start == from && *name == transition);
        found.map(|(.., to)| *to).ok_or_else(|| {
            Code::WrongState.because(format!(
                "the {} is {from}, so it cannot be {}",
                self.name,
                transition.replace('_', " ")
            ))
        })
    }

    pub fn state_named(&self, name: &str) -> Option<S> {
        self.states().find(|state| state.to_string() == name)
    }

    pub fn is_terminal(&self, state: S) -> bool {
        self.moves.iter().all(|(from, ..)| *from != state)
    }

    /// As a Mermaid state diagram.
    pub fn diagram(&self) -> String {
        let mut lines = vec!["stateDiagram-v2".into(), format!("    [*] --> {}", self.initial)];
        lines.extend(
            self.moves
                .iter()
                .map(|(from, transition, to)| format!("    {from} --> {to}: {transition}")),
        );
        for end in self
            .states()
            .filter(|state| self.is_terminal(*state))
            .map(|state| format!("    {state} --> [*]"))
        {
            if !lines.contains(&end) {
                lines.push(end);
            }
        }
        lines.join("\n")
    }

    fn states(&self) -> impl Iterator<Item = S> {
        std::iter::once(self.initial).chain(self.moves.iter().map(|(.., to)| *to))
    }
}
